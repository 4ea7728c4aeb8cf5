// What is wrong with a pool, judged from one observation and from what is remembered of earlier ones.

import { counted } from "../../../lib/wording.ts";
import type { Failure } from "./attempts.ts";
import { describeLoss, type LossRecord } from "./loss.ts";

export const FAILING_FOR_MS = 10_000;
export const UNATTENDED_FOR_MS = 60_000;
const MAX_FOLLOWED = 100;

export const TROUBLE_KINDS = ["dead_task", "pool_failing", "stranded_tasks", "tasks_lost"] as const;
export type TroubleKind = (typeof TROUBLE_KINDS)[number];

export interface Cause {
  readonly text: string;
  /** The same for causes that a person would call the same. */
  readonly signature: string;
  readonly lastLines?: readonly string[];
}

/** An undecided verdict opens no incident and resolves none. The last of the causes is the latest. */
export type Verdict =
  | { readonly is: "wrong"; readonly count: number; readonly causes: readonly Cause[] }
  | { readonly is: "well"; readonly resolution: string; readonly by: "recovery" | "person" }
  | { readonly is: "undecided" };

export interface DeadTask {
  readonly id: string;
  readonly name: string;
  readonly attempts: number;
  readonly failure: Failure | undefined;
}

/** What outlasts a restart, so that a restart ends no trouble. */
export interface HealthRecord {
  /** Dead tasks whose disposition is still open. A retry is no recovery until it has succeeded. */
  readonly followed?: readonly string[];
  /** Whether one of the last dead tasks was discarded or cancelled. */
  readonly gaveUp?: boolean;
  /** Why tasks are stranded; or "attended" once a worker has ended that. */
  readonly stranded?: "removed" | "unattended" | "attended";
}

/** Since when each has been so, on a monotonic clock. */
export interface Since {
  readonly failingMs?: number;
  readonly unattendedMs?: number;
}

export interface QueueObservation {
  readonly queued: number;
  readonly delayed: number;
  readonly dead: number;
  /** The queued and delayed tasks that other hosts' workers will run. */
  readonly servedElsewhere: number;
  /** The latest to die, oldest first. */
  readonly deaths: readonly DeadTask[];
  /** What became of the followed tasks that have ended. */
  readonly outcomes: ReadonlyMap<string, "succeeded" | "given_up">;
}

export interface Observation {
  readonly pool: string;
  readonly nowMs: number;
  readonly mode: "running" | "stopped" | "removed" | "shutting_down";
  /** Whether Heartwood starts its workers, or an outside one has been connected since the last observation. */
  readonly isAttended: boolean;
  /** "working" also if none has had to start. "unneeded" if they failed to start or to work, and no task is left. */
  readonly workers: "working" | "unproven" | "unneeded";
  readonly failure: Cause | undefined;
  /** Undefined if it cannot be read. */
  readonly queue: QueueObservation | undefined;
}

export interface Assessment {
  readonly record: HealthRecord;
  readonly since: Since;
  readonly verdicts: Readonly<Record<TroubleKind, Verdict>>;
}

const UNDECIDED: Verdict = { is: "undecided" };
const recovered = (resolution: string): Verdict => ({ is: "well", resolution, by: "recovery" });
const endedByPerson = (resolution: string): Verdict => ({ is: "well", resolution, by: "person" });

export function describeDeath({ id, name, attempts, failure }: DeadTask): string {
  return `task ${id} (${name}) is dead after ${counted(attempts, "attempt")}: ${failure?.message}`;
}

/** Adds dead tasks to those whose disposition decides how the trouble ends. */
export function follow({ followed = [], gaveUp }: HealthRecord, ids: readonly string[]): HealthRecord {
  return {
    followed: [...new Set([...followed, ...ids])].slice(-MAX_FOLLOWED),
    gaveUp: followed.length > 0 && gaveUp,
  };
}

function judgeDeaths(record: HealthRecord & LossRecord, { queue }: Observation): [Verdict, HealthRecord] {
  if (!queue) return [UNDECIDED, {}];
  const { deaths, dead, outcomes } = queue;
  const last = deaths.at(-1);
  const { followed: before = [], gaveUp: gaveUpBefore } = last ? follow(record, [last.id]) : record;
  const followed = before.filter((id) => !outcomes.has(id));
  const gaveUp = gaveUpBefore || before.some((id) => outcomes.get(id) === "given_up");
  const next = { followed, gaveUp };
  if (last) {
    const causes = deaths.map((task) => ({
      text: describeDeath(task),
      signature: `${task.name}: ${task.failure?.message}`,
      lastLines: task.failure?.stack.split(/\r?\n/).filter(Boolean),
    }));
    return [{ is: "wrong", count: dead, causes }, next];
  }
  // A dead task that went with its Redis was neither mended nor given up by anybody.
  if (dead > 0 || followed.length > 0 || (gaveUp && (record.lost || record.left))) return [UNDECIDED, next];
  const verdict = gaveUp
    ? endedByPerson("the dead tasks that were left were discarded, cancelled or moved")
    : recovered("its dead tasks were retried, and succeeded");
  return [verdict, next];
}

function judgeFailure({ failure, mode, workers }: Observation, forMs: number): Verdict {
  if (failure) return forMs >= FAILING_FOR_MS ? { is: "wrong", count: 1, causes: [failure] } : UNDECIDED;
  if (mode === "shutting_down") return UNDECIDED;
  if (mode !== "running") return endedByPerson(`the pool was ${mode}`);
  if (workers === "unproven") return UNDECIDED;
  return workers === "working"
    ? recovered("the pool works again")
    : endedByPerson("no task is left for the workers that were failing");
}

function judgeStranding(
  record: HealthRecord,
  seen: Observation,
  forMs: number | undefined,
): [Verdict, HealthRecord] {
  const { pool, mode, queue } = seen;
  if (!queue || mode === "shutting_down") return [UNDECIDED, {}];
  const count = queue.queued + queue.delayed - queue.servedElsewhere;
  const wrong = (stranded: "removed" | "unattended", text: string): [Verdict, HealthRecord] => [
    { is: "wrong", count, causes: [{ text, signature: stranded }] },
    { stranded },
  ];
  if (mode === "removed" && count > 0) {
    const remedy = `put it back, or run \`heartwood task move --pool ${pool} --all --to POOL\` or \`heartwood task cancel --pool ${pool} --all\``;
    return wrong("removed", `the pool was removed with ${counted(count, "waiting task")}; ${remedy}`);
  }
  const wasStranded = record.stranded === "removed" || record.stranded === "unattended";
  if (forMs !== undefined) {
    if (!wasStranded && forMs < UNATTENDED_FOR_MS) return [UNDECIDED, {}];
    return wrong(
      "unattended",
      `the pool has ${counted(count, "waiting task")}, and no outside worker connects`,
    );
  }
  const hasWorker = mode !== "stopped" && (seen.isAttended || queue.servedElsewhere > 0);
  if (record.stranded === "attended" || (record.stranded === "unattended" && hasWorker))
    return [recovered("a worker takes its tasks"), { stranded: "attended" }];
  const resolution =
    count === 0
      ? "its tasks were moved or cancelled"
      : `the pool ${mode === "stopped" ? "was stopped" : "is back"}`;
  return [endedByPerson(resolution), { stranded: undefined }];
}

function judgeLoss(pool: string, record: LossRecord): Verdict {
  const { lost, left } = record;
  if (!lost && !left)
    return endedByPerson("the lost tasks were discarded, or `queue` names their Redis again");
  const cause = {
    text: describeLoss(pool, record),
    signature: `${lost?.place} ${lost?.count} ${left?.place}`,
  };
  return { is: "wrong", count: (lost?.count ?? 0) + (left?.count ?? 0), causes: [cause] };
}

export function assess(record: HealthRecord & LossRecord, before: Since, seen: Observation): Assessment {
  const { nowMs, queue } = seen;
  const lacksWorker =
    seen.mode === "running" &&
    !seen.isAttended &&
    queue !== undefined &&
    queue.queued > 0 &&
    queue.queued + queue.delayed > queue.servedElsewhere;
  const since = {
    failingMs: seen.failure && (before.failingMs ?? nowMs),
    unattendedMs: lacksWorker ? (before.unattendedMs ?? nowMs) : undefined,
  };
  const [deaths, afterDeaths] = judgeDeaths(record, seen);
  const unattendedForMs = since.unattendedMs === undefined ? undefined : nowMs - since.unattendedMs;
  const [stranding, afterStranding] = judgeStranding(record, seen, unattendedForMs);
  return {
    record: { ...afterDeaths, ...afterStranding },
    since,
    verdicts: {
      dead_task: deaths,
      pool_failing: judgeFailure(seen, nowMs - (since.failingMs ?? nowMs)),
      stranded_tasks: stranding,
      tasks_lost: judgeLoss(seen.pool, record),
    },
  };
}
