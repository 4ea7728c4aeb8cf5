// Reads the fate of jobs' runs from the tree's steps.

import type { AppliedConfig } from "../config/applied-config.ts";
import type { Runner } from "../runs/runner.ts";
import type { Moment, Note, Tree } from "../tree/model.ts";
import { describeNote } from "../tree/wording.ts";
import { describeTimeout } from "./core/decide.ts";
import { type Ending, type OpenRun, unchanged } from "./core/model.ts";
import { amendRun, closeRun } from "./core/runs.ts";
import type { JobStore } from "./job-store.ts";
import { parseJobPath, runPath } from "./paths.ts";

function endingOf(note: Note, run: OpenRun, timeoutMs: number | null): Ending | undefined {
  if (note.kind !== "exited" && note.kind !== "failed" && note.kind !== "stopped") return undefined;
  const facts = { detail: describeNote(note), exit: note.exit ?? undefined };
  if (note.kind === "stopped") {
    return run.timedOut
      ? { ...facts, outcome: "timed_out", detail: describeTimeout(timeoutMs) }
      : { ...facts, outcome: "stopped" };
  }
  if (run.saidFailed) return { ...facts, outcome: "failed", detail: `pinged /fail, and ${facts.detail}` };
  if (note.kind === "exited") return { ...facts, outcome: "succeeded" };
  return { ...facts, outcome: note.exit?.kind === "unknown" ? "unknown" : "failed" };
}

export function followNotes(
  { applied, runner }: { applied: AppliedConfig; runner: Runner },
  jobStore: JobStore,
  notes: readonly Note[],
  tree: Tree,
  moment: Moment,
): void {
  for (const note of notes) {
    const place = parseJobPath(note.path);
    const state = place && jobStore.states.get(place.name);
    const run = state?.open.find(({ slot }) => slot === place?.slot);
    if (!place || !state || !run) continue;
    if (note.kind === "started")
      jobStore.apply(place.name, unchanged(amendRun(state, run, { run: note.run })));
    const ending = endingOf(note, run, applied.job(place.name)?.timeoutMs ?? null);
    const lastLines = ending && runner.lastLinesOf(note.run);
    if (ending) jobStore.apply(place.name, closeRun(state, run, { ...ending, lastLines }, moment));
  }
  // After a reboot the tree begins afresh, and tells nothing of the runs that it had.
  for (const [name, state] of jobStore.states) {
    for (const run of state.open) {
      if (run.slot === 0 || tree.nodes.has(runPath(name, run.slot))) continue;
      const ending: Ending = { outcome: "unknown", detail: "ended unseen, and its exit status is unknown" };
      jobStore.apply(name, closeRun(jobStore.states.get(name) ?? state, run, ending, moment));
    }
  }
}
