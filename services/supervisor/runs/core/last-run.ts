// What HEARTWOOD_LAST_RUN says of a run that has ended.
import type { Cause, Node, Note } from "../../tree/model.ts";
import { restAfter } from "../../tree/rest.ts";
import { type CauseKind, describeCause, describeEnd, describeFault, kindOf } from "../../tree/wording.ts";
import type { Progress, RunEnd } from "./machine.ts";

/** The file's content. Users' scripts read it, so a name here never changes. */
export interface LastRun {
  readonly run: number;
  readonly cause: CauseKind;
  readonly reason: string;
  readonly exitCode?: number;
  readonly signal?: string;
  readonly startTime: string;
  /** It is absent if the run is still working, beside the one that is to replace it. */
  readonly endTime?: string;
  /** What it gave when it asked to be restarted. */
  readonly note?: string;
  readonly lastLines: readonly string[];
  readonly afterStop?: Progress["afterStop"] | "skipped";
}

export interface EndedRun extends Pick<LastRun, "run" | "lastLines" | "afterStop" | "note"> {
  readonly end: RunEnd;
  /** Why the tree stopped it or counts it as failed, if the tree has said. */
  readonly cause: Cause | undefined;
  readonly startWallMs: number;
  readonly endWallMs: number;
}

/** By run, the cause that the tree gave for each end that it has processed. */
export function causesOfEnds(notes: readonly Note[]): Map<number, Cause> {
  const causes = new Map<number, Cause>();
  for (const note of notes) {
    if (note.kind === "failed") causes.set(note.run, { kind: "failure", failure: note.failure });
    else if (note.kind === "stopped") causes.set(note.run, note.cause);
    else if (note.kind === "exited" && note.rest) causes.set(note.run, note.rest);
  }
  return causes;
}

/** The cause for a run that the tree is still stopping. */
export function causeOfStop(node: Node | undefined, run: number): Cause | undefined {
  if (node?.other?.run === run) return node.other.kind === "stopping" ? node.other.cause : undefined;
  if (node?.phase.kind !== "stopping" || node.phase.run !== run) return undefined;
  const { failure } = node.phase;
  return failure ? (restAfter(node, failure) ?? { kind: "failure", failure }) : node.stop?.cause;
}

function whyOf({ end, cause }: EndedRun): Pick<LastRun, "cause" | "reason"> {
  if (cause?.kind === "failure" && cause.failure.fault.kind !== "exit")
    return { cause: kindOf(cause), reason: describeFault(cause.failure.fault) };
  if (cause?.kind === "outside" && cause.as === "rest")
    return { cause: "rest", reason: `rested because ${cause.what}` };
  if (cause && cause.kind !== "failure")
    return { cause: kindOf(cause), reason: `was stopped because ${describeCause(cause)}` };
  if (end.kind === "exited") return { cause: "exit", reason: describeEnd(end.exit) };
  if (end.kind === "cannot_start") return { cause: "cannot_start", reason: describeFault(end) };
  return { cause: "command", reason: "was stopped before it had a process" };
}

export function lastRunOf(ended: EndedRun): LastRun {
  const { run, end, startWallMs, endWallMs, lastLines, afterStop, note } = ended;
  const exit = end.kind === "exited" ? end.exit : undefined;
  return {
    run,
    ...whyOf(ended),
    exitCode: exit?.kind === "code" ? exit.code : undefined,
    signal: exit?.kind === "signal" ? exit.signal : undefined,
    startTime: new Date(startWallMs).toISOString(),
    endTime: new Date(endWallMs).toISOString(),
    note,
    lastLines,
    afterStop,
  };
}

/** What a replacement is told of the run that asked for it, and that goes on until it is ready. */
export function askingRunOf(
  {
    run,
    startedWallMs,
    note,
  }: { readonly run: number; readonly startedWallMs: number; readonly note?: string },
  lastLines: readonly string[],
): LastRun {
  const startTime = new Date(startedWallMs).toISOString();
  return { run, cause: "self_restart", reason: "asked to be restarted", startTime, note, lastLines };
}
