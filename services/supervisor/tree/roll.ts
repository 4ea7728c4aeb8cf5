// Rolling restarts: one process at a time, each once the one before is ready again.
import type { Draft } from "./draft.ts";
import { type Blocker, wantsToRun } from "./gates.ts";
import {
  ancestorsOf,
  type Cause,
  childrenOf,
  type Failure,
  isBeingReplaced,
  isLive,
  isOutdated,
  isReplaceable,
  isReplicaSet,
  isUp,
  type Node,
  type Roll,
  type Tree,
} from "./model.ts";
import { blockerOfRestart, isStuck, restartAlone } from "./restarts.ts";
import { describeFault } from "./wording.ts";

/** A program with no `ready` counts as ready at once, so only staying up this long shows that it can start. */
export const WATCH_MS = 1000;

/** Adds processes to the roll that the node at this path leads. */
export function startRoll(draft: Draft, path: string, targets: readonly string[], cause: Cause): void {
  const { roll } = draft.get(path);
  const queue = [...new Set([...(roll?.queue ?? []), ...targets])];
  // The roll passes over a child that rests or is stopped, and ends the halt that would have told of its old definition.
  for (const child of childrenOf(draft, draft.get(path)))
    if (child.keeps !== undefined && !wantsToRun(child)) draft.update(child.spec.path, { keeps: undefined });
  draft.update(path, {
    roll: { current: [], rolled: [], ...roll, cause, queue, fromRun: draft.nextRun },
    rollHalt: null,
  });
}

/** A replica in a crash loop is running for a moment each time, which shows nothing of its definition. */
function isWorking({ nowMs }: Draft, { phase, cause }: Node): boolean {
  if (phase.kind !== "running") return false;
  return cause.kind === "outside" || nowMs - (phase.readyAtMs ?? 0) >= WATCH_MS;
}

/**
 * Rolls a new definition out to replicas, in place of any earlier roll. Those that are down or not working get it
 * first, so that a bad definition is found before it takes down a working replica. A working replica keeps its old
 * definition until its turn comes, even if it has to be restarted before that.
 */
export function rollOut(
  draft: Draft,
  path: string,
  outdated: readonly Node[],
  down: readonly Node[],
  cause: Cause,
): void {
  const working = outdated.filter((node) => isWorking(draft, node));
  const queue = [...outdated.filter((node) => !isWorking(draft, node)), ...working].map(
    ({ spec }) => spec.path,
  );
  const current = down.map(({ spec }) => spec.path);
  for (const { spec, phase } of working)
    if (isUp(phase)) draft.update(spec.path, { keeps: phase.definition });
  draft.update(path, {
    roll: queue.length > 0 ? { cause, queue, current, rolled: current, fromRun: draft.nextRun } : null,
    rollHalt: null,
  });
}

/** A reload may have removed or reshaped it since the roll began. */
function targetAt(draft: Draft, path: string): Node | undefined {
  const node = draft.nodes.get(path);
  return node?.spec.kind === "process" && wantsToRun(node) ? node : undefined;
}

function halt(draft: Draft, leader: Node, roll: Roll, why: string): void {
  const { path } = leader.spec;
  const rollHalt = `the roll halted with ${roll.queue.length} still to restart, because ${why}`;
  const rollLeft = { paths: [...roll.current, ...roll.queue], fromRun: roll.fromRun, sinceMs: draft.nowMs };
  draft.update(path, { roll: null, rollHalt, rollLeft });
  draft.note({ kind: "notice", path, run: 0, text: rollHalt, haltsRollOf: roll.cause });
}

/** Forgets a halt once all that the roll left has been restarted, or is no longer meant to run. */
export function reviewHalt(draft: Draft, leader: Node): void {
  const { paths = [], fromRun = 0 } = leader.rollLeft ?? {};
  const isLeft = (node: Node | undefined): boolean =>
    node !== undefined && (node.phase.kind !== "running" || node.phase.run < fromRun);
  const isBehind = (node: Node): boolean => isOutdated(node) || node.keeps !== undefined;
  if (paths.some((path) => isLeft(targetAt(draft, path)))) return;
  if (isReplicaSet(leader) && childrenOf(draft, leader).some(isBehind)) return;
  draft.update(leader.spec.path, { rollHalt: null, rollLeft: undefined });
}

/** Whether a halted roll has yet to restart this process, and so tells of its failure. */
export function isInHaltedRoll(tree: Tree, node: Node): boolean {
  return [node, ...ancestorsOf(tree, node)].some(
    ({ rollHalt, rollLeft }) => rollHalt && rollLeft?.paths.includes(node.spec.path),
  );
}

/** What the next process of the roll that this node leads would have to wait for, were it restarted now. */
export function blockerOfRoll(tree: Tree, { roll }: Node): Blocker | null {
  const [path] = roll?.queue ?? [];
  const next = path === undefined ? undefined : tree.nodes.get(path);
  return next && isUp(next.phase) ? blockerOfRestart(tree, next) : null;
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
  for (const current of roll.current.flatMap((path) => targetAt(draft, path) ?? [])) {
    if (current.stop || (isLive(current.phase) && current.phase.kind !== "running")) return;
    if (isBeingReplaced(current)) return;
    if (isReplaceable(current) && current.dueRestart) {
      halt(draft, leader, roll, `${current.spec.path} cannot start its new run yet`);
      return;
    }
    if (current.phase.kind === "idle") {
      // It may only be waiting for its turn after siblings that the same change restarts.
      if (isStuck(draft, current.spec.path))
        halt(draft, leader, roll, `${current.spec.path} cannot start yet`);
      return;
    }
  }
  const [next, ...queue] = roll.queue;
  if (next === undefined) {
    draft.update(leader.spec.path, { roll: null });
    return;
  }
  if (isWatching(draft, leader, roll)) return;
  const target = targetAt(draft, next);
  const isFresh = target && isUp(target.phase) && target.phase.run >= roll.fromRun && !isOutdated(target);
  const blocker = target && !isFresh && isUp(target.phase) && blockerOfRestart(draft, target);
  if (blocker) {
    if (isStuck(draft, blocker.path))
      halt(draft, leader, roll, `${next} would be left waiting for ${blocker.path}`);
    return;
  }
  draft.update(leader.spec.path, {
    roll: { ...roll, current: [next], queue, rolled: [...roll.rolled, next], watchUntilMs: undefined },
  });
  if (draft.nodes.get(next)?.keeps !== undefined) draft.update(next, { keeps: undefined });
  if (target && !isFresh) restartAlone(draft, next, roll.cause);
}

/** Whether the roll's first process has no `ready`, and has yet to stay up for a moment. */
function isWatching(draft: Draft, leader: Node, roll: Roll): boolean {
  const first =
    roll.rolled.length === roll.current.length ? targetAt(draft, roll.current[0] ?? "") : undefined;
  if (first?.spec.kind !== "process" || first.phase.kind !== "running") return false;
  if (!first.spec.readyAtSpawn && !first.spec.readyAtListen) return false;
  const watchUntilMs = (first.phase.readyAtMs ?? 0) + WATCH_MS;
  if (watchUntilMs <= draft.nowMs) return false;
  if (watchUntilMs !== roll.watchUntilMs) draft.update(leader.spec.path, { roll: { ...roll, watchUntilMs } });
  return true;
}
