import { countBy, type Metrics } from "../../../lib/service/metrics.ts";
import { isNamed } from "../tree/lifecycle.ts";
import type { Note } from "../tree/model.ts";
import { STATES, type View, viewTree } from "../tree/view.ts";
import { type CauseKind, kindOf } from "../tree/wording.ts";
import type { TreeReader } from "./driver.ts";

const CAUSES = [
  "exit",
  "clean_exit",
  "cannot_start",
  "not_ready",
  "unhealthy",
  "silent",
  "limit",
  "gave_up",
  "command",
  "trial",
  "sibling",
  "ancestor",
  "rest",
  "stalled",
  "self_restart",
] as const satisfies CauseKind[];

/**
 * Registers the tree's metrics, and returns what counts the restart that a note tells of. `stateOf` gives a state
 * that the tree alone cannot tell.
 */
export function measureTree(
  metrics: Metrics,
  driver: TreeReader,
  stateOf: (view: View) => View["state"],
): (note: Note) => void {
  const restarts = metrics.counter("heartwood_restarts_total", "Restarts of children, by cause.", ["cause"]);
  // A series that first appears at 1 shows no increase.
  for (const cause of CAUSES) restarts.inc({ cause }, 0);
  const views = (): View[] => viewTree(driver.tree, driver.clock.nowMs());
  metrics.gauges(
    "heartwood_child_state",
    "Always 1: each child has one series, for the state that it is in. A pool or a job has one while it rests.",
    ["path", "state"],
    () =>
      views().flatMap((view) => {
        const [{ path }, state] = [view.node.spec, stateOf(view)];
        const isShown = isNamed(view.node) || (state === "resting" && /^(pools|jobs)\/[^/]+$/.test(path));
        return isShown ? [[{ path, state }, 1] as const] : [];
      }),
  );
  metrics.totals("heartwood_child_restarts_total", "Restarts of each child, for any cause.", ["path"], () =>
    [...driver.tree.nodes.values()]
      .filter(isNamed)
      .map(({ spec, starts }) => [{ path: spec.path }, Math.max(starts - 1, 0)]),
  );
  metrics.gauges("heartwood_children", "Children in each state.", ["state"], () =>
    countBy(
      "state",
      STATES,
      views().filter((view) => isNamed(view.node)),
    ),
  );
  const replacements = metrics.counter(
    "heartwood_replacements_total",
    "New runs that started beside an old one, by whether they took over or failed.",
    ["outcome"],
  );
  for (const outcome of ["took_over", "failed"]) replacements.inc({ outcome }, 0);
  metrics.gauges(
    "heartwood_child_other_run",
    "Always 1: a child has a series while it has a second run, for the state that this run is in.",
    ["path", "state"],
    () =>
      [...driver.tree.nodes.values()].flatMap(({ spec, other }) =>
        other ? [[{ path: spec.path, state: other.kind }, 1] as const] : [],
      ),
  );
  return (note) => {
    if (note.kind === "ready" && note.replaces) replacements.inc({ outcome: "took_over" });
    if (note.kind === "failed" && note.stays && note.stays < note.run)
      replacements.inc({ outcome: "failed" });
    if (note.kind === "started" && note.again) restarts.inc({ cause: kindOf(note.cause) });
  };
}
