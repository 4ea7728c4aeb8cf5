import {
  Level,
  ProcessClass,
  type ProcessVerdict,
  VerdictStatus,
} from "../../gen/heartwood/heartbeat/v1/heartbeat_pb.ts";
import { wordsOf } from "../../lib/wording.ts";
import type { Status, Tone } from "./status.ts";

const TONES: Partial<Record<VerdictStatus, Tone>> = {
  [VerdictStatus.OK]: "good",
  [VerdictStatus.WARNING]: "warn",
  [VerdictStatus.FAILING]: "bad",
};

/** Each class with the signal that it is judged on. */
export const SIGNALS = [
  [ProcessClass.ONGOING, "Alive, probed and beating on time"],
  [ProcessClass.SCHEDULED, "Ran when due, and succeeded"],
  [ProcessClass.TRIGGERED, "Last run neither failed nor hung"],
  [ProcessClass.EMBEDDED, "Healthy, in a parent that is alive"],
] as const;

export function verdictStatusOf(status: VerdictStatus): Status {
  return { label: wordsOf(VerdictStatus, status), tone: TONES[status] ?? "idle" };
}

export function classNameOf(processClass: ProcessClass): string {
  return wordsOf(ProcessClass, processClass);
}

export function levelNameOf(level: Level): string | undefined {
  return level === Level.UNSPECIFIED ? undefined : Level[level];
}

export function keyOf({ path, component }: ProcessVerdict): string {
  return component ? `${path} ${component.name}` : path;
}
