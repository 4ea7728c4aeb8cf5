// The calls about tokens and the secret.

import type { MessageInitShape } from "@bufbuild/protobuf";
import type { SupervisorService } from "../../../gen/heartwood/supervisor/v1/supervisor_pb.ts";
import {
  type CreateTokenRequest,
  type NamedTokenSchema,
  TokenScope,
  TokenState,
} from "../../../gen/heartwood/supervisor/v1/tokens_pb.ts";
import type { NamedToken } from "../../../lib/access/token-file.ts";
import { type Operator, termsOf } from "../../../lib/access/tokens.ts";
import { isWatched } from "../../../lib/config/types.ts";
import type { ServiceName } from "../../../lib/instance/endpoints.ts";
import { randomSecret, SHORTEST_SECRET } from "../../../lib/instance/state-folder.ts";
import { capitals } from "../../../lib/rpc/enums.ts";
import type { Handlers } from "../../../lib/rpc/handlers.ts";
import { invalid, notFound, refusal } from "../../../lib/rpc/refusals.ts";
import { toMs } from "../../../lib/rpc/time.ts";
import type { Service } from "../../../lib/service/service.ts";
import type { AppliedConfig } from "../config/applied-config.ts";
import { jobPath } from "../jobs/paths.ts";
import { cannotStore } from "../state/store.ts";
import { FOLLOWERS, type Followers } from "../tokens/followers.ts";
import { stateOf } from "../tokens/named.ts";
import type { TokenStore } from "../tokens/store.ts";
import type { Tokens } from "../tokens/tokens.ts";
import { timeOf } from "./wire.ts";

const SHORTEST_LIFE_MS = 1000;
const LONGEST_LIFE_MS = 36_525 * 86_400_000;
const LONGEST_SECRET = 4096;

interface TokenApiDeps {
  readonly service: Service;
  readonly applied: AppliedConfig;
  readonly tokens: Tokens;
  readonly tokenStore: TokenStore;
  readonly followers: Followers;
}

function wantedBy(applied: AppliedConfig, request: CreateTokenRequest): Operator {
  const { readOnly, pool, name, expiresIn, redeemable } = request;
  if (redeemable && name === "") throw invalid("BAD_TOKEN_NAME", "a redeemable token needs a name");
  const lifeMs = toMs(expiresIn);
  if (lifeMs !== null && (lifeMs < SHORTEST_LIFE_MS || lifeMs > LONGEST_LIFE_MS))
    throw invalid("BAD_DURATION", "a token must last from 1 second to 100 years");
  const terms = {
    name: name || undefined,
    expiresMs: lifeMs === null ? undefined : Date.now() + Math.round(lifeMs),
    redeemable: redeemable || undefined,
  };
  if (pool === "") return { scope: readOnly ? "read" : "admin", ...terms };
  if (readOnly) throw invalid("TWO_SCOPES", "a token is either read-only or one pool's");
  if (applied.config.pools.some((known) => known.name === pool)) return { scope: "pool", pool, ...terms };
  throw notFound("NO_SUCH_POOL", `there is no pool named "${pool}"`);
}

function secretFor(given: string, isApart: boolean): string {
  if (given === "" && isApart)
    throw refusal(
      "SECRET_NEEDED",
      "the services run apart, so put a new secret in each one's secret file, and give it here with --secret-file",
    );
  const secret = given === "" ? randomSecret() : given.trim();
  if (secret.length >= SHORTEST_SECRET && secret.length <= LONGEST_SECRET) return secret;
  throw invalid("BAD_SECRET", `the secret must have from ${SHORTEST_SECRET} to ${LONGEST_SECRET} characters`);
}

function messageOf(tokens: Tokens, token: NamedToken): MessageInitShape<typeof NamedTokenSchema> {
  return {
    name: token.name,
    scope: TokenScope[capitals(token.scope)],
    pool: token.scope === "pool" ? token.pool : "",
    state: TokenState[capitals(stateOf(token, Date.now()))],
    createTime: timeOf(token.createdMs),
    creator: token.creator,
    expireTime: timeOf(token.expiresMs),
    revokeTime: timeOf(token.revokedMs),
    lastUseTime: timeOf(tokens.lastUseOf(token)),
  };
}

export function tokenHandlers({ service, applied, tokens, tokenStore, followers }: TokenApiDeps) {
  const isApart = service.endpoints.peers !== undefined;
  /** Returns the services that may not know of the change. One that shares our folder reads it there as it starts. */
  const spread = async (what: string, change: () => void): Promise<ServiceName[]> => {
    const awaited = isApart ? FOLLOWERS : followers.connected;
    change();
    const { unsaved } = tokenStore;
    const behind = await followers.sync(awaited);
    if (unsaved !== undefined) throw cannotStore(`${what}, but that is not yet stored, because ${unsaved}`);
    return isApart ? behind : [];
  };
  return {
    async createToken(request, { caller }) {
      const { token, expiresMs } = tokens.create(wantedBy(applied, request), termsOf(caller));
      // A service that shares our folder finds a new token there by itself.
      if (isApart && request.name !== "") await followers.sync(followers.connected);
      return { token, expireTime: timeOf(expiresMs) };
    },
    async redeemToken(_, { caller }) {
      const token = tokens.redeem(termsOf(caller));
      await followers.sync(followers.connected);
      return { token };
    },
    async listTokens({ all }) {
      const silentServices = await followers.sync(followers.connected);
      tokens.noteUses(service.authority.takeUses());
      const listed = tokens.named.filter((token) => all || stateOf(token, Date.now()) === "valid");
      return { tokens: listed.map((token) => messageOf(tokens, token)), silentServices };
    },
    revokeToken: async ({ name }, { caller }) => ({
      unconfirmedServices: await spread(`the token ${name} is revoked`, () =>
        tokens.revoke(name, termsOf(caller).name),
      ),
    }),
    async rotateSecret({ secret: given, newPingUrls }, { caller }) {
      const secret = secretFor(given, isApart);
      const watched = applied.config.jobs.filter(isWatched);
      const keptPingUrls = newPingUrls ? [] : watched.map(({ name }) => name);
      const unconfirmedServices = await spread("the secret is replaced", () =>
        tokens.rotate(secret, keptPingUrls.map(jobPath), termsOf(caller).name),
      );
      return { unconfirmedServices, keptPingUrls };
    },
    followTokens: (requests, { signal }) => followers.serve(requests, signal),
  } satisfies Partial<Handlers<typeof SupervisorService>>;
}
