// The tokens that have names. Only an admin may list them.
import {
  type ListTokensResponse,
  type NamedToken,
  TokenScope,
  TokenState,
} from "../../gen/heartwood/supervisor/v1/tokens_pb.ts";
import { type Actions, useActions } from "../data/actions.ts";
import type { Live } from "../data/live.ts";
import { type Query, usePolled } from "../data/polled.ts";
import { msOf } from "../model/format.ts";
import type { Report } from "../model/reports.ts";
import { ActionButton, ActionReport } from "./actions.tsx";
import { Badge, Card, Empty, Freshness, Notice, Time } from "./parts.tsx";

const TOKENS: Query<ListTokensResponse> = {
  key: "tokens",
  everyMs: 3000,
  load: ({ supervisor }, options) => supervisor.listTokens({ all: true }, options),
};

async function revoke({ api }: Live, name: string): Promise<Report> {
  const { unconfirmedServices: behind } = await api.supervisor.revokeToken({ name });
  if (behind.length === 0) return { tone: "good", title: `Revoked ${name}.` };
  return {
    tone: "warn",
    title: `Revoked ${name}, with no confirmation from ${behind.join(", ")}.`,
    text: "A service accepts the token until it reaches the supervisor.",
  };
}

function scopeText({ scope, pool }: NamedToken): string {
  if (scope === TokenScope.POOL) return `is for the pool ${pool}`;
  return scope === TokenScope.READ ? "can only read" : "is an admin's";
}

function TokenItem({ live, token, actions }: { live: Live; token: NamedToken; actions: Actions }) {
  const { name, state, createTime, creator, expireTime, revokeTime, lastUseTime } = token;
  const isValid = state === TokenState.VALID;
  const endTime = revokeTime ?? expireTime;
  return (
    <li>
      <Badge label={(TokenState[state] ?? "unknown").toLowerCase()} tone={isValid ? "good" : "idle"} />
      <p>
        <strong>{name}</strong> {scopeText(token)}. It was made at <Time wallMs={msOf(createTime)} />
        {creator && ` by ${creator}`}, and{" "}
        {endTime ? (
          <>
            {revokeTime ? "was revoked" : isValid ? "expires" : "expired"} at <Time wallMs={msOf(endTime)} />
          </>
        ) : (
          "does not expire"
        )}
        .
      </p>
      <span class="figure">
        {lastUseTime ? (
          <>
            Last used <Time wallMs={msOf(lastUseTime)} />
          </>
        ) : (
          "Never used"
        )}
      </span>
      {isValid && (
        <ActionButton
          actions={actions}
          name={`The revocation of ${name}`}
          question={`Revoke ${name}? Whatever uses it is cut off at once.`}
          act={() => revoke(live, name)}
        >
          Revoke
        </ActionButton>
      )}
    </li>
  );
}

function TokenList({ live }: { live: Live }) {
  const found = usePolled(live, TOKENS);
  const actions = useActions(live);
  const { tokens = [], silentServices = [] } = found.value ?? {};
  const isCurrent = found.value !== undefined && found.staleFromMs === undefined;
  const isEnded = ({ state }: NamedToken): number => Number(state !== TokenState.VALID);
  return (
    <>
      <Freshness live={live} of={found} what="the tokens" />
      <ActionReport actions={actions} />
      {tokens.length > 0 && silentServices.length > 0 && (
        <Notice tone="warn">
          There is no answer from {silentServices.join(", ")}, so a later use may be missing.
        </Notice>
      )}
      {tokens.length === 0 && isCurrent && (
        <Empty>
          No token has a name. <code>heartwood token --name NAME</code> makes one.
        </Empty>
      )}
      <ul class={isCurrent ? "list" : "list stale"}>
        {[...tokens]
          .sort((a, b) => isEnded(a) - isEnded(b))
          .map((token) => (
            <TokenItem
              key={`${token.name} ${msOf(token.createTime)}`}
              live={live}
              token={token}
              actions={actions}
            />
          ))}
      </ul>
    </>
  );
}

export function TokensPage({ live }: { live: Live }) {
  return (
    <div class="page alone">
      <h1>Tokens</h1>
      <Card title="Tokens with names">
        {live.api.canControl ? <TokenList live={live} /> : <Empty>Only an admin can see the tokens.</Empty>}
      </Card>
    </div>
  );
}
