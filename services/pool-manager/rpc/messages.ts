import { create, toJsonString } from "@bufbuild/protobuf";
import { type Duration, type Timestamp, ValueSchema } from "@bufbuild/protobuf/wkt";
import {
  type Checkpoint,
  type Data,
  type NewTask as NewTaskMessage,
  type Outcome,
  ProgressSchema,
  type Task,
  TaskErrorSchema,
  TaskState,
  type WorkRequest,
} from "../../../gen/heartwood/pool/v1/pool_pb.ts";
import { messageOf } from "../../../lib/errors.ts";
import { invalid } from "../../../lib/rpc/refusals.ts";
import { toMs } from "../../../lib/rpc/time.ts";
import { type Encoded, fromData, jsonProblem, sizeOf, toData } from "../../../lib/tasks/data.ts";
import {
  clip,
  MAX_DATA_BYTES,
  MAX_MESSAGE_CHARACTERS,
  MAX_NAME_CHARACTERS,
  MAX_PROGRESS_CHARACTERS,
  MAX_STACK_CHARACTERS,
  tooLarge,
} from "../../../lib/tasks/limits.ts";
import type { Ending } from "../core/attempts.ts";
import type { Progress, WorkerReport } from "../pool/ports.ts";
import { canonical, digestOf } from "../store/digest.ts";
import type { NewTask, State, StoredTask } from "../store/store.ts";

const MAX_LEASES_AHEAD = 100;
const CONTROL_CHARACTER = /\p{Cc}/u;
const MAX_DELAY_MS = 3650 * 86_400_000;

type Mask = (text: string) => string;

export const STATE_CODES: Readonly<Record<State, TaskState>> = {
  queued: TaskState.QUEUED,
  delayed: TaskState.DELAYED,
  running: TaskState.RUNNING,
  succeeded: TaskState.SUCCEEDED,
  dead: TaskState.DEAD,
  cancelled: TaskState.CANCELLED,
};

/** Checks a name, key or id that a caller chose. */
export function checkLabel(what: string, text: string): void {
  if (text.length > MAX_NAME_CHARACTERS) {
    throw invalid("BAD_NAME", `${what} is longer than ${MAX_NAME_CHARACTERS} characters`);
  }
  if (CONTROL_CHARACTER.test(text)) throw invalid("BAD_NAME", `${what} holds a control character`);
}

function readData(what: string, data: Data | undefined): Encoded {
  let encoded = fromData(data);
  if (data?.kind.case === "value") {
    try {
      encoded = toJsonString(ValueSchema, data.kind.value);
    } catch (error) {
      throw invalid("BAD_JSON", `${what} is not JSON: ${messageOf(error)}`);
    }
  }
  if (sizeOf(encoded) > MAX_DATA_BYTES) throw invalid("PAYLOAD_TOO_LARGE", tooLarge(what, sizeOf(encoded)));
  const problem = typeof encoded === "string" ? jsonProblem(encoded) : undefined;
  if (problem !== undefined) throw invalid("BAD_JSON", `${what} is not JSON: ${problem}`);
  return encoded;
}

export function readWaitMs(wait: Duration | undefined): number {
  const waitMs = toMs(wait) ?? 0;
  if (waitMs < 0) throw invalid("BAD_WAIT", "wait must not be negative");
  return waitMs;
}

export function readNewTask(
  { name, payload, priority, key, delay, group }: NewTaskMessage,
  index: number,
): NewTask {
  const task = `task ${index + 1}`;
  if (name === "") throw invalid("BAD_NAME", `${task} has no name`);
  checkLabel(`the name of ${task}`, name);
  if (key !== "") checkLabel(`the key of ${task}`, key);
  if (group !== "") checkLabel(`the group of ${task}`, group);
  const delayMs = toMs(delay) ?? 0;
  if (delayMs < 0 || delayMs > MAX_DELAY_MS) {
    throw invalid("BAD_DELAY", `the delay of ${task} must be between nothing and ten years`);
  }
  return {
    name,
    payload: readData(`the payload of ${task}`, payload),
    priority,
    key: key || undefined,
    group: group || undefined,
    delayMs,
  };
}

/** The same for a repeat of a submit. A client may send the keys of a `value` in another order each time. */
export function requestDigestOf(messages: readonly NewTaskMessage[], tasks: readonly NewTask[]): string {
  const isValue = (index: number): boolean => messages[index]?.payload?.kind.case === "value";
  const parts: Encoded[] = [];
  tasks.forEach(({ name, key = "", group, payload }, index) => {
    parts.push(
      group ? `${name}\n${key}\n${group}` : `${name}\n${key}`,
      isValue(index) ? canonical(payload) : payload,
    );
  });
  return digestOf(parts);
}

/** A result that cannot be kept fails its own task, and not the stream that carries others too. */
function endingOf({ result, error }: Outcome, mask: Mask): Ending {
  if (error) {
    const message = clip(
      mask(error.message) || "it failed, and its worker gave no reason",
      MAX_MESSAGE_CHARACTERS,
    );
    const failure = { message, stack: clip(mask(error.stack), MAX_STACK_CHARACTERS) };
    const { permanent, retryAfter, rateLimited } = error;
    if (permanent || !(retryAfter || rateLimited)) return { kind: "failed", failure, permanent };
    return { kind: "postponed", failure, afterMs: Math.max(toMs(retryAfter) ?? 0, 0), rateLimited };
  }
  try {
    return { kind: "succeeded", result: readData("its result", result) };
  } catch (problem) {
    return {
      kind: "failed",
      failure: { message: clip(mask(messageOf(problem)), MAX_MESSAGE_CHARACTERS), stack: "" },
      permanent: true,
    };
  }
}

function readCheckpoint({ leaseId: lease, value }: Checkpoint): WorkerReport["checkpoints"][number] {
  checkLabel("a lease_id", lease);
  try {
    return { lease, value: readData("it", value) };
  } catch (problem) {
    return { lease, refusal: clip(messageOf(problem), MAX_PROGRESS_CHARACTERS) };
  }
}

export function readReport(
  { outcomes, returned, progress, checkpoints, capacity, ahead }: WorkRequest,
  mask: Mask,
): WorkerReport {
  for (const { leaseId } of outcomes) checkLabel("a lease_id", leaseId);
  for (const lease of returned) checkLabel("a returned lease", lease);
  return {
    // The returned come first, or the outcome before them would seem to have started one.
    outcomes: [
      ...returned.toReversed().map((lease) => ({ lease, ending: { kind: "returned" } as const })),
      ...outcomes.map((outcome) => ({ lease: outcome.leaseId, ending: endingOf(outcome, mask) })),
    ],
    progress: progress.map((report) => ({
      lease: report.leaseId,
      fraction: Math.min(Math.max(report.progress?.fraction || 0, 0), 1),
      message: clip(report.progress?.message ?? "", MAX_PROGRESS_CHARACTERS),
    })),
    checkpoints: checkpoints.map(readCheckpoint),
    capacity,
    ahead: ahead && Math.min(ahead, MAX_LEASES_AHEAD),
  };
}

function timestamp(ms: number | undefined): Timestamp | undefined {
  if (ms === undefined) return undefined;
  return {
    $typeName: "google.protobuf.Timestamp",
    seconds: BigInt(Math.floor(ms / 1000)),
    nanos: (ms % 1000) * 1e6,
  };
}

/** An empty name or group selects every task. */
export function isSelected(task: StoredTask, { name, group }: { name: string; group: string }): boolean {
  return (name === "" || task.name === name) && (group === "" || task.group === group);
}

export function taskMessage(
  task: StoredTask,
  mask: Mask,
  progress?: Progress,
  payload?: Encoded,
  checkpoint?: Encoded,
): Task {
  return {
    $typeName: "heartwood.pool.v1.Task",
    id: task.id,
    pool: task.pool,
    name: task.name,
    state: STATE_CODES[task.state],
    payload: payload === undefined ? undefined : toData(payload),
    result: task.result === undefined ? undefined : toData(task.result),
    // An error is masked before it is stored, unless an older version or another host stored it.
    error:
      task.failure &&
      create(TaskErrorSchema, { message: mask(task.failure.message), stack: mask(task.failure.stack) }),
    attempts: task.attempts,
    priority: task.priority,
    key: task.key ?? "",
    group: task.group ?? "",
    checkpoint: checkpoint === undefined ? undefined : toData(checkpoint),
    progress:
      task.state === "running" && progress
        ? create(ProgressSchema, { ...progress, message: mask(progress.message) })
        : undefined,
    createTime: timestamp(task.createdAtMs),
    dueTime: timestamp(task.dueAtMs),
    startTime: timestamp(task.startedAtMs),
    endTime: timestamp(task.endedAtMs),
  };
}
