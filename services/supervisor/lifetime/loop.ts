// All that follows from a step of the tree, in the order in which it happens. Nothing here may dispatch an event.

import type { KeptRecipes } from "../config/kept-recipes.ts";
import type { Jobs } from "../jobs/jobs.ts";
import type { Limiter } from "../limits/limiter.ts";
import type { Changes } from "../operations/changes.ts";
import type { SelfRequests } from "../operations/self.ts";
import type { Decisions } from "../peers/decisions.ts";
import type { Heartbeats } from "../peers/heartbeats.ts";
import type { Pools } from "../pools/pools.ts";
import type { Troubles } from "../problems/troubles.ts";
import { entryOf } from "../runs/journal-entry.ts";
import type { Runner } from "../runs/runner.ts";
import type { StepHandler } from "../state/driver.ts";
import type { Journal } from "../state/journal.ts";
import type { Followers } from "../tokens/followers.ts";
import type { Failure, Note } from "../tree/model.ts";
import { notesOf } from "../tree/step.ts";

interface LoopDeps {
  readonly keptRecipes: KeptRecipes;
  readonly runner: Runner;
  readonly journal: Journal;
  readonly countRestart: (note: Note) => void;
  readonly jobs: Jobs;
  readonly troubles: Troubles;
  readonly changes: Changes;
  readonly selfRequests: SelfRequests;
  readonly pools: Pools;
  readonly followers: Followers;
  readonly limiter: Limiter;
  readonly decisions: Decisions;
  readonly heartbeats: Heartbeats;
  /** The root supervisor has given up, and the config says to exit then. */
  readonly onGiveUp: (failure: Failure) => void;
}

export function stepHandlerOf(deps: LoopDeps): StepHandler {
  const { changes, decisions, heartbeats, jobs, journal, keptRecipes, limiter, pools, runner, troubles } =
    deps;
  return {
    granted: (report) => decisions.granted(report),

    beforeStore(step) {
      const notes = notesOf(step);
      // First, since a new run's record holds its recipe.
      keptRecipes.follow(step, (path, definition) => runner.recipeWith(path, definition));
      runner.updateRecords(step);
      for (const note of notes) {
        journal.record(entryOf(note, runner));
        deps.countRestart(note);
      }
      jobs.follow(notes, step.tree);
      // These two quote the journal's new entries.
      troubles.follow(notes, step.tree);
      changes.follow(notes);
    },

    afterStore(step) {
      // First, so that a pool knows a worker's run id before that worker is spawned.
      pools.follow(step);
      deps.followers.follow(step.changed);
      runner.tidy(step);
      decisions.tidy(step);
      for (const effect of step.effects) {
        if (effect.type === "spawn") {
          runner.start(effect.path, effect.run);
          decisions.askInAdvance(effect.path);
        } else if (effect.type === "stop") {
          limiter.unthrottle(effect.run);
          // This calls `runner.stop`, after a moment if the run has yet to read the answer to its own request.
          deps.selfRequests.stop(effect.run);
        } else if (effect.type === "report") decisions.report(effect.report);
        else if (effect.type === "give_up") deps.onGiveUp(effect.failure);
        else if (effect.note.kind === "ready" && effect.note.replaces)
          decisions.askInAdvance(effect.note.path);
      }
      runner.lastRuns.tidy();
      // Last, since it reads the recipes of the runs that were just spawned.
      heartbeats.follow(step);
    },
  };
}
