// Rolling restarts: one process at a time, each once the one before is ready again.
import type { Draft } from "./draft.ts";
import { wantsToRun } from "./gates.ts";
import { requestStop, revive } from "./lifecycle.ts";
import { ancestorsOf, type Cause, type Failure, isLive, type Node, type Roll } from "./model.ts";
import { describeFault } from "./wording.ts";

/** Adds processes to the roll that the node at this path leads. */
export function startRoll(draft: Draft, path: string, targets: readonly string[], cause: Cause): void {
  const { roll } = draft.get(path);
  const queue = [...new Set([...(roll?.queue ?? []), ...targets])];
  draft.update(path, { roll: { current: null, rolled: [], ...roll, cause, queue }, rollHalt: null });
}

function halt(draft: Draft, leader: Node, roll: Roll, why: string): void {
  const { path } = leader.spec;
  const rollHalt = `the roll halted with ${roll.queue.length} still to restart, because ${why}`;
  draft.update(path, { roll: null, rollHalt });
  draft.note({ kind: "notice", path, run: 0, text: rollHalt });
}

/** A failure halts each roll that has already restarted that process. */
export function haltRolls(draft: Draft, { path, fault }: Failure): void {
  const node = draft.get(path);
  for (const leader of [node, ...ancestorsOf(draft, node)]) {
    if (leader.roll?.rolled.includes(path))
      halt(draft, leader, leader.roll, `${path} ${describeFault(fault)}`);
  }
}

/** Call it once everything that can start has started. */
export function advanceRoll(draft: Draft, leader: Node, roll: Roll): void {
  const current = roll.current === null ? undefined : draft.nodes.get(roll.current);
  if (current && wantsToRun(current)) {
    if (current.stop || (isLive(current.phase) && current.phase.kind !== "running")) return;
    if (current.phase.kind === "idle") {
      halt(draft, leader, roll, `${current.spec.path} cannot start yet`);
      return;
    }
  }
  const [next, ...queue] = roll.queue;
  if (next === undefined) {
    draft.update(leader.spec.path, { roll: null });
    return;
  }
  draft.update(leader.spec.path, { roll: { ...roll, current: next, queue, rolled: [...roll.rolled, next] } });
  const node = draft.nodes.get(next);
  if (node && wantsToRun(node)) restartAlone(draft, next, roll.cause);
}

/** A restart that touches no sibling and no budget. What is down is given a clean slate. */
export function restartAlone(draft: Draft, path: string, cause: Cause, ordered = false): void {
  if (isLive(draft.get(path).phase)) {
    requestStop(draft, path, { cause, ordered, final: false });
    draft.update(path, { attempted: false, trial: false });
  } else {
    revive(draft, path, cause);
  }
}
