// The supervisor's own types as protobuf messages.

import type { MessageInitShape } from "@bufbuild/protobuf";
import { type Timestamp, timestampFromMs, timestampMs } from "@bufbuild/protobuf/wkt";
import {
  CauseKind,
  ChangeKind,
  type ChangeSchema,
  ChildState,
  EventKind,
  type EventSchema,
  type ExitSchema,
  JobOutcome,
  type OutcomeSchema,
  type ReadLogsResponseSchema,
  Resource,
  Role,
} from "../../../gen/heartwood/supervisor/v1/supervisor_pb.ts";
import { capitals } from "../../../lib/rpc/enums.ts";
import { toDuration } from "../../../lib/rpc/time.ts";
import type { Difference } from "../config/difference.ts";
import type { Batch } from "../logs/logs.ts";
import type { Outcome } from "../operations/core/outcome.ts";
import type { Entry } from "../state/core/entry.ts";
import { type Exit, TOP, type Tree } from "../tree/model.ts";
import { isOwn, SUPERVISOR_PATH } from "../tree/scope.ts";
import type { CauseKind as Kind } from "../tree/wording.ts";

export function wallMsOf(time: Timestamp | undefined): number | null {
  return time ? timestampMs(time) : null;
}

export function timeOf(wallMs: number | null | undefined): Timestamp | undefined {
  return wallMs === null || wallMs === undefined ? undefined : timestampFromMs(wallMs);
}

export function exitOf(exit: Exit): MessageInitShape<typeof ExitSchema> {
  const killedAfter = toDuration(exit.killedAfterMs ?? null);
  if (exit.kind === "code") return { how: { case: "code", value: exit.code }, killedAfter };
  return exit.kind === "signal"
    ? { how: { case: "signal", value: exit.signal }, killedAfter }
    : { killedAfter };
}

export function causeOf(kind: Kind | undefined): CauseKind | undefined {
  return kind && CauseKind[capitals(kind)];
}

const HOLDERS: Readonly<Record<string, readonly Role[]>> = {
  system: [Role.SERVICES, Role.SERVICE],
  pools: [Role.POOLS, Role.POOL, Role.WORKER],
  jobs: [Role.JOBS, Role.JOB, Role.JOB_RUN],
};

/** What has left the tree is taken to have been a program. */
export function roleAt(tree: Tree, path: string): Role {
  if (path === TOP) return Role.UNSPECIFIED;
  if (path === SUPERVISOR_PATH) return Role.SUPERVISOR_SERVICE;
  const [top = "", ...rest] = path.split("/");
  if (isOwn(path)) return HOLDERS[top]?.[rest.length] ?? Role.UNSPECIFIED;
  const spec = tree.nodes.get(path)?.spec;
  if (spec?.kind === "group") return spec.strategy === "replicas" ? Role.PROGRAM : Role.SUPERVISOR;
  return spec?.role === "setup"
    ? Role.SETUP_STEP
    : spec?.role === "on_demand"
      ? Role.ON_DEMAND
      : Role.PROGRAM;
}

export function eventOf(tree: Tree, entry: Entry): MessageInitShape<typeof EventSchema> {
  const { revision, wallMs, kind, path, run, message, exit, breach, cause, causePath, again } = entry;
  return {
    revision: BigInt(revision),
    time: timestampFromMs(wallMs),
    kind: EventKind[capitals(kind)],
    path,
    run,
    message,
    role: roleAt(tree, path),
    cause: causeOf(cause),
    causePath,
    token: entry.token,
    restart: again,
    otherRun: entry.otherRun,
    killedByPoolManager: entry.killedByPoolManager,
    state: entry.state && ChildState[capitals(entry.state)],
    jobOutcome: entry.jobOutcome && JobOutcome[capitals(entry.jobOutcome)],
    exit: exit && exitOf(exit),
    breach: breach && {
      resource: Resource[capitals(breach.resource)],
      limit: breach.limit,
      measured: breach.measured,
      overall: breach.scope === "overall",
    },
  };
}

export function changeOf({ kind, keys, ...rest }: Difference): MessageInitShape<typeof ChangeSchema> {
  return { ...rest, kind: ChangeKind[capitals(kind)], keys: [...keys] };
}

export function outcomeOf(
  tree: Tree,
  { failures, kills }: Outcome,
  mask: (text: string) => string,
): MessageInitShape<typeof OutcomeSchema> {
  return {
    failures: failures.map(({ cause, exit, lastLines = [], ...rest }) => ({
      ...rest,
      cause: causeOf(cause),
      exit: exit && exitOf(exit),
      lastLines: lastLines.map(mask),
    })),
    kills: kills.map((entry) => eventOf(tree, entry)),
  };
}

/** With `mask`, bytes that are not UTF-8 are replaced too. */
export function logBatchOf(
  { lines, skippedBytes }: Batch,
  mask?: (text: string) => string,
): MessageInitShape<typeof ReadLogsResponseSchema> {
  return {
    lines: lines.map(({ path, wallMs, text, partial }) => ({
      path,
      time: timestampFromMs(wallMs),
      data: mask ? Buffer.from(mask(Buffer.from(text, "latin1").toString())) : Buffer.from(text, "latin1"),
      partial,
    })),
    skippedBytes: BigInt(skippedBytes),
  };
}
