import { createHmac } from "node:crypto";
import type { TokenRules } from "../../../lib/access/authority.ts";
import { type NamedToken, rulesOf, type TokenState } from "../../../lib/access/token-file.ts";
import {
  byToken,
  type Operator,
  secretName,
  signToken,
  type Terms,
  tokenDigest,
} from "../../../lib/access/tokens.ts";
import { Notifier } from "../../../lib/async/notifier.ts";
import { randomSecret } from "../../../lib/instance/state-folder.ts";
import { invalid, notFound, refusal } from "../../../lib/rpc/refusals.ts";
import { countBy } from "../../../lib/service/metrics.ts";
import type { Service } from "../../../lib/service/service.ts";
import type { TreeReader } from "../state/driver.ts";
import type { Journal } from "../state/journal.ts";
import { type Store, StoredMap, StoredValue } from "../state/store.ts";
import { runsOf } from "../tree/model.ts";
import { checkName, stateOf, TOKEN_STATES, withAdded, withRevoked } from "./named.ts";
import type { TokenStore } from "./store.ts";

const MAX_RETIRED_SECRETS = 1000;
const NONCE_CHARACTERS = 22;
const RUN_SCOPES = ["child", "ping"] as const;

interface TokenDeps {
  readonly service: Pick<Service, "authority" | "metrics" | "signal">;
  readonly driver: Pick<TreeReader, "tree">;
  readonly journal: Journal;
  readonly store: Store;
  readonly tokenStore: TokenStore;
}

/** Makes every token, and decides which stay valid. `by` is always the name of the token that asked. */
export class Tokens {
  /** Notifies when `rules` is a new object. */
  readonly changed = new Notifier();
  readonly #deps: TokenDeps;
  /** The key of the nonces. Runs before `fromRun` were started by a version that gave them none. */
  readonly #nonces: { readonly key: string; readonly fromRun: number };
  /** By id. */
  readonly #lastUses: StoredMap<number>;
  #rules: TokenRules;
  #checkedTree: object | undefined;

  constructor(deps: TokenDeps) {
    const { driver, journal, service, store, tokenStore } = deps;
    this.#deps = deps;
    const stored = new StoredValue<{ key: string; fromRun: number } | null>(store, "nonces", null);
    this.#nonces = stored.value ?? { key: randomSecret(), fromRun: driver.tree.nextRun };
    if (!stored.value) stored.set(this.#nonces);
    this.#lastUses = new StoredMap(store, "token_use");
    this.#rules = this.#publish();
    if (tokenStore.hadRetiredSecret)
      journal.notice(
        "Heartwood was started with a secret that has been replaced, and uses the new one instead",
      );
    void service.authority.watchUses(() => this.noteUses(service.authority.takeUses()), service.signal);
    this.#measure();
  }

  get rules(): TokenRules {
    return this.#rules;
  }

  get named(): readonly NamedToken[] {
    return this.#state.tokens;
  }

  get #state(): TokenState {
    return this.#deps.tokenStore.state;
  }

  /** The token of a run, or of its ping URL. */
  readonly ofRun = (scope: "child" | "ping", path: string, run: number): string => {
    const { key, fromRun } = this.#nonces;
    const nonce =
      run < fromRun
        ? undefined
        : createHmac("sha256", key).update(`${scope} ${run}`).digest("base64url").slice(0, NONCE_CHARACTERS);
    return signToken(this.#state.secret, { scope, path, run, nonce });
  };

  /** The token in the ping URL of a job that runs elsewhere. It names no run, so it outlasts every restart. */
  ofJob(path: string): string {
    const kept = this.#state.keptJobs.find(([own]) => own === path);
    return kept?.[1] ?? signToken(this.#state.secret, { scope: "ping", path, run: 0 });
  }

  lastUseOf({ id }: NamedToken): number | undefined {
    return this.#lastUses.rows.get(String(id));
  }

  noteUses(uses: ReadonlyMap<number, number>): void {
    for (const token of this.named) {
      const usedMs = Math.min(uses.get(token.id) ?? 0, Date.now());
      if (usedMs > (this.lastUseOf(token) ?? 0)) this.#lastUses.set(String(token.id), usedMs);
    }
  }

  /** One with no name takes its maker's name and end, so that it is no way around a revocation. */
  create(wanted: Operator, maker: Terms): { token: string; expiresMs: number | undefined } {
    const { tokenStore } = this.#deps;
    const { secret, tokens } = this.#state;
    const { name } = wanted;
    if (name === undefined) {
      const ends = [wanted.expiresMs ?? [], maker.expiresMs ?? []].flat();
      const expiresMs = ends.length > 0 ? Math.min(...ends) : undefined;
      return {
        token: signToken(secret, { ...wanted, name: maker.name, id: maker.id, expiresMs }),
        expiresMs,
      };
    }
    const id = tokenStore.nextRevision();
    const added = { ...wanted, name, id, createdMs: Date.now(), creator: maker.name };
    tokenStore.commit({ ...this.#state, revision: id, tokens: withAdded(tokens, added) });
    this.#publish();
    const kind = wanted.scope === "pool" ? `pool ${wanted.pool}` : wanted.scope;
    this.#record(`the token ${name} (${kind}) was made`, maker.name);
    return { token: signToken(secret, { ...wanted, id }), expiresMs: wanted.expiresMs };
  }

  /** Gives the name a new id, which ends the token that has the old one. */
  redeem({ id: oldId, redeemable }: Terms): string {
    const { tokenStore } = this.#deps;
    const old = redeemable && this.named.find(({ id, revokedMs }) => id === oldId && revokedMs === undefined);
    if (!old) throw refusal("NOT_REDEEMABLE", "this token is not one to be redeemed");
    const { createdMs, creator, ...claims } = {
      ...old,
      id: tokenStore.nextRevision(),
      redeemable: undefined,
    };
    const tokens = this.named.map((token) => (token === old ? { ...claims, createdMs, creator } : token));
    tokenStore.commit({ ...this.#state, revision: claims.id, tokens });
    this.#publish();
    return signToken(this.#state.secret, claims);
  }

  /** It takes effect even if it cannot be stored. */
  revoke(name: string, by: string | undefined): void {
    const { tokenStore } = this.#deps;
    checkName(name);
    const own = this.named.filter((token) => token.name === name);
    if (own.length === 0) throw notFound("NO_SUCH_TOKEN", `there is no token named ${name}`);
    if (own.every(({ revokedMs }) => revokedMs !== undefined)) return;
    const tokens = withRevoked(this.named, Date.now(), name);
    tokenStore.force({ ...this.#state, revision: tokenStore.nextRevision(), tokens });
    this.#publish();
    this.#record(`the token ${name} was revoked`, by);
  }

  /**
   * Of all that the old secret has signed, only the very tokens of the live runs and of the jobs at `keptPaths` stay
   * valid. A repeat with the same secret changes only which jobs keep theirs.
   */
  rotate(secret: string, keptPaths: readonly string[], by: string | undefined): void {
    const { tokenStore } = this.#deps;
    const state = this.#state;
    if (state.retired.includes(secretName(secret))) {
      const message = "that secret has been replaced before, so it cannot be used again";
      throw invalid("BAD_SECRET", message);
    }
    const isRepeat = secret === state.secret;
    const revision = tokenStore.nextRevision();
    const keptJobs = keptPaths.map((path) => [path, this.ofJob(path)] as const);
    if (isRepeat) tokenStore.commit({ ...state, revision, keptJobs });
    else {
      const earlier = new Map(state.keptRuns);
      // A run holds the tokens that it began with, and its probes may hold those of the present secret.
      const keptRuns = [...this.#liveRuns()].map(([run, path]) => {
        const first = earlier.get(run)?.slice(0, RUN_SCOPES.length) ?? [];
        return [
          run,
          [...first, ...RUN_SCOPES.map((scope) => tokenDigest(this.ofRun(scope, path, run)))],
        ] as const;
      });
      const retired = [...state.retired, secretName(state.secret)].slice(-MAX_RETIRED_SECRETS);
      const tokens = withRevoked(state.tokens, Date.now());
      tokenStore.commit({ secret, seed: state.seed, retired, revision, tokens, keptRuns, keptJobs });
    }
    this.#publish();
    if (!isRepeat) this.#record("the secret was replaced", by);
    if (keptPaths.length === 0 && state.keptJobs.length > 0 && isRepeat)
      this.#record("the jobs' ping URLs were replaced", by);
  }

  /** Call it at each tick. A token from an earlier secret ends with its run. */
  tick(): void {
    const { driver, tokenStore } = this.#deps;
    tokenStore.repair();
    const { keptRuns } = this.#state;
    if (keptRuns.length === 0 || driver.tree === this.#checkedTree) return;
    this.#checkedTree = driver.tree;
    const live = this.#liveRuns();
    const left = keptRuns.filter(([run]) => live.has(run));
    if (left.length === keptRuns.length) return;
    try {
      tokenStore.commit({ ...this.#state, revision: tokenStore.nextRevision(), keptRuns: left });
      this.#publish();
    } catch {
      // The disk is full, and the next tick tries again.
      this.#checkedTree = undefined;
    }
  }

  /** Each run's path, by its id. Heartwood's own services use no token of a run. */
  #liveRuns(): Map<number, string> {
    const runs = new Map<number, string>();
    for (const node of this.#deps.driver.tree.nodes.values())
      if (node.spec.kind === "process" && node.spec.role !== "system")
        for (const { run } of runsOf(node)) runs.set(run, node.spec.path);
    return runs;
  }

  #publish(): TokenRules {
    const ids = new Set(this.named.map(({ id }) => String(id)));
    for (const id of this.#lastUses.rows.keys()) if (!ids.has(id)) this.#lastUses.set(id, undefined);
    this.#rules = rulesOf(this.#state);
    this.#deps.service.authority.update(this.#state.secret, this.#rules);
    this.changed.notify();
    return this.#rules;
  }

  #record(text: string, by: string | undefined): void {
    this.#deps.journal.notice(text + byToken(by), "", { token: by });
  }

  #measure(): void {
    const { metrics } = this.#deps.service;
    const states = () => this.named.map((token) => ({ ...token, state: stateOf(token, Date.now()) }));
    metrics.gauges("heartwood_tokens", "The tokens with names in each state.", ["state"], () =>
      countBy("state", TOKEN_STATES, states()),
    );
    metrics.restrict("heartwood_token_expiry_timestamp_seconds");
    metrics.gauges(
      "heartwood_token_expiry_timestamp_seconds",
      "When each valid token that has a name and an end expires.",
      ["name"],
      () =>
        states().flatMap(({ name, state, expiresMs }) =>
          state === "valid" && expiresMs !== undefined ? [[{ name }, expiresMs / 1000] as const] : [],
        ),
    );
  }
}
