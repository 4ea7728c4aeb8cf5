// Turns a note of the tree into an entry of the journal, with what only the run itself knows.

import type { Entry } from "../state/core/entry.ts";
import type { Cause, Note } from "../tree/model.ts";
import { chainOf, describeNote, kindOf } from "../tree/wording.ts";
import type { Runner } from "./runner.ts";

function tokenIn(cause: Cause): string | undefined {
  if (cause.kind === "ancestor") return tokenIn(cause.because);
  return cause.kind === "outside" ? cause.token : undefined;
}

function causeIn(note: Note): Pick<Entry, "cause" | "causePath" | "token"> {
  if (note.kind === "exited")
    return { cause: note.rest ? "rest" : note.clean ? "clean_exit" : "exit", causePath: note.path };
  const cause: Cause | false =
    note.kind === "failed" ? { kind: "failure", failure: note.failure } : "cause" in note && note.cause;
  return cause ? { cause: kindOf(cause), causePath: chainOf(cause).at(-1)?.path, token: tokenIn(cause) } : {};
}

export function entryOf(note: Note, runner: Runner): Omit<Entry, "revision" | "wallMs"> {
  const { kind, path, run: id } = note;
  const isOther = note.kind === "started" ? note.replaces : "stays" in note && note.stays;
  const entry = {
    kind,
    path,
    run: id,
    message: describeNote(note),
    ...causeIn(note),
    ...(isOther && { otherRun: true }),
  };
  if (note.kind === "started") return { ...entry, chain: chainOf(note.cause), again: note.again };
  if (note.kind === "notice" && note.state) return { ...entry, state: note.state };
  if (note.kind !== "stopped" && note.kind !== "exited" && note.kind !== "failed") return entry;
  const run = runner.find(id);
  const killedBecause = run?.record.killedBecause;
  const isUnready = note.kind === "failed" && note.failure.fault.kind === "not_ready";
  const remark = run?.survivors.length
    ? `it ${runner.survivors.describe(run.survivors)}`
    : (killedBecause ?? (isUnready && runner.runs.get(id)?.monitor.problem));
  return {
    ...entry,
    message: remark ? `${entry.message} (${remark})` : entry.message,
    exit: note.exit ?? undefined,
    lastLines: run?.streams.lastLines,
    ...(killedBecause !== undefined && run?.recipe.pool && { killedByPoolManager: true }),
  };
}
