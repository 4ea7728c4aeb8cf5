// What came of an acknowledgement, a mute or a test of the sinks, from the reply to it.
import {
  type DeleteMuteResponse,
  type SinkStatus,
  type SinkTest,
  SinkType,
} from "../../gen/heartwood/restart/v1/restart_pb.ts";
import { counted } from "./format.ts";
import type { Report } from "./reports.ts";
import type { Status } from "./status.ts";

export function subjectOf(path: string): string {
  return path === "/" ? "everything" : path;
}

export function sinkNameOf({ index, type }: Pick<SinkStatus, "index" | "type">): string {
  const name = type === SinkType.UNSPECIFIED ? undefined : SinkType[type];
  return `${(name ?? "unknown").toLowerCase()} (sink ${index})`;
}

export function sinkStatusOf({ problem, lastDeliveryTime }: SinkStatus): Status {
  if (problem) return { label: "failing", tone: "bad" };
  return lastDeliveryTime ? { label: "ok", tone: "good" } : { label: "not used yet", tone: "idle" };
}

/** A change that could not be stored holds only until the restart-manager next starts. */
export function reportOfStored(title: string, { storeProblem }: { storeProblem: string }): Report {
  return storeProblem
    ? { tone: "warn", title, text: `A restart may undo this: ${storeProblem}` }
    : { tone: "good", title };
}

export function reportOfUnmute(path: string, response: DeleteMuteResponse): Report {
  const report = reportOfStored(`The mute of ${subjectOf(path)} has ended.`, response);
  if (response.remaining.length === 0) return report;
  return {
    ...report,
    tone: "warn",
    items: response.remaining.map(({ path }) => ({ path, text: "is still muted." })),
  };
}

export function reportOfTests(results: readonly SinkTest[]): Report {
  if (results.length === 0) return { tone: "bad", title: "There is no sink to test." };
  const failures = results.filter(({ problem }) => problem);
  if (failures.length === 0) return { tone: "good", title: "Every sink took the test." };
  return {
    tone: "bad",
    title: `${counted(failures.length, "sink")} did not take the test.`,
    text: failures.map((result) => `${sinkNameOf(result)}: ${result.problem}`).join("\n"),
  };
}
