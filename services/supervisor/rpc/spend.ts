// The calls that report, list and clear spending.

import type { MessageInitShape } from "@bufbuild/protobuf";
import { timestampFromMs } from "@bufbuild/protobuf/wkt";
import { type SpendSchema, SpendState } from "../../../gen/heartwood/supervisor/v1/spend_pb.ts";
import type { SupervisorService } from "../../../gen/heartwood/supervisor/v1/supervisor_pb.ts";
import { byToken, type Caller, termsOf } from "../../../lib/access/tokens.ts";
import type { Handlers } from "../../../lib/rpc/handlers.ts";
import { type PageRequest, pageOf } from "../../../lib/rpc/paging.ts";
import { denied, invalid, refusal } from "../../../lib/rpc/refusals.ts";
import { toDuration } from "../../../lib/rpc/time.ts";
import { numberOf } from "../../../lib/spend/amount.ts";
import { existingPath, targetOf } from "../operations/paths.ts";
import { type Account, DAY_MS, resumeAtMs, spentOf } from "../spend/core/account.ts";
import { chainOf, keyOf } from "../spend/core/ledger.ts";
import type { Ledger } from "../spend/ledger.ts";
import { Reports } from "../spend/reports.ts";
import type { TreeReader } from "../state/driver.ts";
import type { Journal } from "../state/journal.ts";
import { requireSaved, type Store } from "../state/store.ts";
import { isInScope } from "../tree/scope.ts";

type SpendMessage = MessageInitShape<typeof SpendSchema>;

interface SpendDeps {
  readonly driver: TreeReader;
  readonly journal: Journal;
  readonly store: Store;
  readonly ledger: Ledger;
}

function stateOf({ limit, isReached, isNear, unreportedMs }: Account): SpendState {
  if (!limit) return SpendState.NO_LIMIT;
  if (isReached) return SpendState.REACHED;
  if (isNear) return SpendState.NEAR;
  return unreportedMs === null ? SpendState.WITHIN : SpendState.NO_REPORT;
}

function messageOf(ledger: Ledger, account: Account): SpendMessage {
  const { path, meter, limit, lastReportMs } = account;
  const spent = numberOf(spentOf(account, ledger.nowMs()));
  const timeOf = (atMs: number | null) =>
    atMs === null ? undefined : timestampFromMs(ledger.wallTimeOf(atMs));
  return {
    path,
    meter,
    spent,
    max: limit?.max,
    per: toDuration(limit?.perMs ?? DAY_MS),
    state: stateOf(account),
    resumeTime: timeOf(resumeAtMs(account)),
    lastReportTime: timeOf(lastReportMs),
    otel: limit?.otel ?? "",
  };
}

/** A row's own limits. A replica has its program's. */
export function ownSpend(ledger: Ledger, path: string): SpendMessage[] {
  if (ledger.budget.limits.size === 0) return [];
  return ledger.limitsAt(path.replace(/\.\d+$/, "")).map((account) => messageOf(ledger, account));
}

/** The limits that cover a path, nearest first. */
export function coveringSpend(ledger: Ledger, path: string): SpendMessage[] {
  return chainOf(path).flatMap((each) => ownSpend(ledger, each));
}

/** The wall time by which every limit that covers a path will have room. Undefined if they all have. */
export function spendRestEndMs(ledger: Ledger, path: string): number | undefined {
  const ends = chainOf(path).flatMap((each) =>
    ledger.limitsAt(each).flatMap((account) => resumeAtMs(account) ?? []),
  );
  return ends.length > 0 ? ledger.wallTimeOf(Math.max(...ends)) : undefined;
}

/** A replica, a worker or a job's run stands for its program, pool or job. */
function scopeOf(path: string): string {
  return /\.\d+$/.test(path) ? (chainOf(path)[0] ?? path) : path;
}

export function spendHandlers({ driver, journal, store, ledger }: SpendDeps) {
  const reports = new Reports(ledger, store);

  const spenderFor = (caller: Caller, given: string): string => {
    const own =
      caller.scope === "child" ? caller.path : caller.scope === "pool" ? `pools/${caller.pool}` : undefined;
    if (own !== undefined && given !== "" && chainOf(given)[0] !== chainOf(own)[0])
      throw denied("NOT_ITS_OWN", `this token reports only for ${own}`);
    if (caller.scope === "child") return caller.path;
    // A run may have left the tree by the time that its last report arrives.
    const path = scopeOf(own ?? given);
    const spender = ledger.spenderOf(path) === path ? existingPath(driver.tree, path) : path;
    if (/^(\/?|pools|jobs|system(\/.*)?)$/.test(spender))
      throw invalid("NO_SPENDER", "a report is for a child, a pool or a job");
    return spender;
  };

  const list = (scope: string, page: PageRequest) => {
    const above = chainOf(scope);
    const accounts = ledger.accounts
      .filter(
        ({ path, limit, fingerprint }) =>
          fingerprint !== null && (isInScope(path, scope) || (limit && above.includes(path))),
      )
      .sort((a, b) => (keyOf(a) < keyOf(b) ? -1 : 1));
    const { items, nextPageToken } = pageOf(accounts, page);
    return { spend: items.map((account) => messageOf(ledger, account)), nextPageToken };
  };

  return {
    reportSpend: async (request, { caller }) => ({
      repeated: await reports.add(spenderFor(caller, request.path), request),
    }),
    recordSums: async (request) => ({ refused: await reports.addSums(request) }),
    listSpend: (request) => list(scopeOf(existingPath(driver.tree, request.path)), request),
    resetSpend({ path }, { caller }) {
      const scope = scopeOf(targetOf(driver.tree, path).spec.path);
      if (ledger.reset(scope) === 0) {
        const above = chainOf(scope).find((each) => ledger.limitsAt(each).length > 0);
        throw refusal(
          "NO_METER",
          `${scope} has no meter to clear${above ? `; its limit is at ${above}` : ""}`,
        );
      }
      const { name: token } = termsOf(caller);
      store.syncNextFlush();
      journal.notice(`had its spending cleared${byToken(token) || " by request"}`, scope, { token });
      ledger.announce("reset");
      requireSaved(store, "the count was cleared, but a new supervisor would not know of that");
      return { spend: list(scope, { pageSize: 0, pageToken: "" }).spend };
    },
  } satisfies Partial<Handlers<typeof SupervisorService>>;
}
