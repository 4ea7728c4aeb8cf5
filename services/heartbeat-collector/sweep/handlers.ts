import type { MessageInitShape } from "@bufbuild/protobuf";
import { timestampFromMs } from "@bufbuild/protobuf/wkt";
import {
  type CensusRequest,
  GapKind,
  type HeartbeatService,
  ProcessClass,
  type ProcessVerdictSchema,
  type SweepSummarySchema,
  VerdictStatus,
} from "../../../gen/heartwood/heartbeat/v1/heartbeat_pb.ts";
import { childController, sleep } from "../../../lib/async/wait.ts";
import { capitals, wordOf } from "../../../lib/rpc/enums.ts";
import { RpcError, Status } from "../../../lib/rpc/errors.ts";
import { duplex, type Handlers } from "../../../lib/rpc/handlers.ts";
import { pageOf } from "../../../lib/rpc/paging.ts";
import { toDuration, toMs } from "../../../lib/rpc/time.ts";
import { isWithin } from "../../../lib/tree-path.ts";
import type { Trouble } from "../core/troubles.ts";
import { CLASSES, isProblem, type ProcessVerdict, STATUSES, tallyOf } from "../core/verdicts.ts";
import { LEVEL_CODES, levelOf } from "../wire.ts";
import { Census, type CensusUpdate } from "./census.ts";
import type { Deadman } from "./deadman.ts";
import type { Sweeper } from "./sweeper.ts";

/** Within a caller's usual deadline, so that it is told the cause. */
const TIMEOUT_MS = 4000;

export type SweepHandlers = Pick<
  Handlers<typeof HeartbeatService>,
  "sweep" | "getSweep" | "listVerdicts" | "census"
>;

function updateOf({ settings, members, ...rest }: CensusRequest): CensusUpdate {
  return {
    ...rest,
    settings: settings && { ...settings, intervalMs: toMs(settings.interval) ?? 0 },
    members: members.map((member) => ({
      ...member,
      processClass: wordOf(CLASSES, ProcessClass, member.processClass) ?? "ongoing",
      status: wordOf(STATUSES, VerdictStatus, member.status) ?? "idle",
      level: levelOf(member.level) ?? "none",
    })),
  };
}

function verdictOf(verdict: ProcessVerdict): MessageInitShape<typeof ProcessVerdictSchema> {
  const { path, processClass, status, reason, level, owner, component } = verdict;
  return {
    path,
    processClass: ProcessClass[capitals(processClass)],
    status: VerdictStatus[capitals(status)],
    reason,
    level: LEVEL_CODES[level],
    owner,
    component,
  };
}

/** Waits for a sweep, which needs the supervisor. */
async function waitForSweep(
  wait: (signal: AbortSignal) => Promise<boolean>,
  parent: AbortSignal,
): Promise<void> {
  const deadline = childController(parent);
  void sleep(TIMEOUT_MS, deadline.signal).then(() => deadline.abort());
  const swept = await wait(deadline.signal);
  deadline.abort();
  if (!swept)
    throw new RpcError(
      Status.FAILED_PRECONDITION,
      "NO_CENSUS",
      "there can be no sweep while the supervisor is away or shutting down",
    );
}

export function sweepHandlers(sweeper: Sweeper, deadman: Deadman): SweepHandlers {
  let stream: AbortController | undefined;
  const gapsOf = (): Trouble[] =>
    [...sweeper.record.troubles.values()].filter(({ kind }) => kind !== "component_failed");
  const summary = (): MessageInitShape<typeof SweepSummarySchema> => {
    sweeper.record.store();
    const { last } = sweeper.record;
    const countOf = tallyOf(sweeper.verdicts ?? []);
    const tallies = CLASSES.flatMap((processClass) =>
      STATUSES.map((status) => ({
        processClass: ProcessClass[capitals(processClass)],
        status: VerdictStatus[capitals(status)],
        count: countOf(processClass, status),
      })),
    );
    return {
      number: BigInt(last?.number ?? 0),
      time: last && timestampFromMs(last.wallMs),
      age: toDuration(sweeper.ageMs),
      interval: toDuration(sweeper.settings?.intervalMs),
      stalled: sweeper.isStalled,
      tallies: tallies.filter(({ count }) => count > 0),
      gapCount: gapsOf().length,
      warnings: deadman.problem ? [deadman.problem] : [],
    };
  };

  return {
    async sweep(_, { signal }) {
      await waitForSweep((deadline) => sweeper.sweepNow(deadline), signal);
      return { sweep: summary() };
    },
    getSweep: () => ({ sweep: summary() }),
    async listVerdicts(request, { signal }) {
      await waitForSweep(
        (deadline) => sweeper.swept.until(() => sweeper.verdicts !== undefined, deadline),
        signal,
      );
      const verdicts = (sweeper.verdicts ?? []).filter((each) => !request.problemsOnly || isProblem(each));
      const wanted = [...verdicts, ...gapsOf()].filter(({ path }) => isWithin(path, request.path));
      const { items, nextPageToken } = pageOf(wanted, request);
      const gaps = items
        .filter((item) => "kind" in item)
        .map(({ path, kind, cause }) => ({
          path,
          kind: kind === "no_owner" ? GapKind.NO_OWNER : GapKind.UNDECLARED_SENDER,
          reason: cause,
        }));
      const listed = items.filter((item) => "status" in item).map(verdictOf);
      return { verdicts: listed, gaps, nextPageToken, sweep: summary() };
    },
    async *census(requests, { signal }) {
      // A sweep must not wait on the stream of a supervisor that has been replaced.
      stream?.abort();
      const own = childController(signal);
      stream = own;
      const census = new Census(own.signal);
      try {
        yield* duplex(
          requests,
          own.signal,
          (request) => sweeper.hear(census, updateOf(request)),
          (sending) => census.changed.stream(() => census.takeRound(), sending),
        );
      } finally {
        own.abort();
      }
    },
  };
}
