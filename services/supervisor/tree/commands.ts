// What operators ask for. Each only changes what is wanted; the reconciler does the rest.
import type { Draft } from "./draft.ts";
import { isSteady, wantsToRun } from "./gates.ts";
import { requestStop, revive } from "./lifecycle.ts";
import {
  ancestorsOf,
  type Cause,
  type CommandEvent,
  childrenOf,
  hasFailedForGood,
  hasRole,
  isLive,
  isUp,
  type Node,
  subtreeOf,
} from "./model.ts";
import { endTimedRests, passRestsDown } from "./rest.ts";
import { restartAlone, restartWhenFree } from "./restarts.ts";
import { startRoll } from "./roll.ts";

export function onCommand(draft: Draft, { type, path, what, token }: CommandEvent): void {
  const cause = draft.outside(what, token);
  const under = (): Node[] => subtreeOf(draft, draft.get(path));
  switch (type) {
    case "stop":
      endTimedRests(draft, path, cause);
      hold(draft, path, { by: "hand", cause });
      for (const { spec, keeps, failedReplacement } of under())
        if (keeps !== undefined || failedReplacement)
          draft.update(spec.path, { keeps: undefined, failedReplacement: undefined });
      return;
    case "start":
      release(draft, path, cause);
      for (const node of under()) {
        if (node.held?.by === "hand")
          draft.update(node.spec.path, { held: node.spec.enabled ? null : { ...node.held, by: "config" } });
        // The older definition that it kept has failed too, and the config may hold the fix.
        if (node.phase.kind === "parked" && node.keeps !== undefined)
          draft.update(node.spec.path, { keeps: undefined });
        // Starting a subtree that is up does not run its finished set-up steps again.
        const finished = node.phase.kind === "done" && node.phase.ok && hasRole(node, "setup");
        if (!finished || node.spec.path === path) bringBack(draft, node.spec.path, cause);
        // A retry that is under way gets the fresh budget that it would have had a moment earlier.
        if (node.phase.kind === "starting" && node.cause.kind === "failure")
          draft.update(node.spec.path, { historyFrom: node.phase.run });
      }
      return;
    case "restart":
      release(draft, path, cause);
      if (rollsByDefault(draft, path)) {
        rollReplicas(draft, path, cause);
        return;
      }
      for (const { spec } of under()) {
        revive(draft, spec.path, cause);
        draft.update(spec.path, { historyFrom: draft.nextRun, keeps: undefined });
      }
      restartAlone(draft, path, cause);
      return;
    case "roll":
      release(draft, path, cause);
      revive(draft, path, cause);
      // What is down as a whole starts all at once, and no roll will reach it.
      if (!isUp(draft.get(path).phase))
        for (const { spec, keeps } of under())
          if (keeps !== undefined) draft.update(spec.path, { keeps: undefined });
      startRoll(draft, path, rollTargets(draft, draft.get(path)), cause);
      return;
    case "refresh":
      if (rollsByDefault(draft, path)) rollReplicas(draft, path, cause);
      else if (wantsToRun(draft.get(path))) restartWhenFree(draft, path, cause);
      return;
    case "end_rest":
      passRestsDown(draft, path, cause);
      endTimedRests(draft, path, cause);
      return;
    case "attach":
      draft.update(path, { attached: true });
      restartAlone(draft, path, cause);
      return;
    case "detach":
      draft.update(path, { attached: false });
      // A reload may have made it an ordinary child, whose run is not the client's. A failure shows until the next client.
      if (hasRole(draft.get(path), "on_demand") && !hasFailedForGood(draft.get(path)))
        requestStop(draft, path, { cause, ordered: false, final: false });
      return;
  }
}

/** Whether these are replicas that roll by default, of which one is serving. */
function rollsByDefault(draft: Draft, path: string): boolean {
  const node = draft.get(path);
  if (node.spec.kind !== "group" || !node.spec.rolls || node.stop || !wantsToRun(node)) return false;
  return childrenOf(draft, node).some(isSteady);
}

/** Those that do not serve go first, so that a bad version is found before it takes down one that does. */
function rollReplicas(draft: Draft, path: string, cause: Cause): void {
  const replicas = childrenOf(draft, draft.get(path)).filter(wantsToRun);
  for (const { spec } of replicas) draft.update(spec.path, { historyFrom: draft.nextRun });
  const inOrder = replicas.toSorted((a, b) => Number(isSteady(a)) - Number(isSteady(b)));
  startRoll(
    draft,
    path,
    inOrder.map(({ spec }) => spec.path),
    cause,
  );
}

export function hold(draft: Draft, path: string, held: NonNullable<Node["held"]>): void {
  draft.update(path, { held, onlyRestedSinceWallMs: undefined });
  if (isLive(draft.get(path).phase))
    requestStop(draft, path, { cause: held.cause, ordered: false, final: false });
  else draft.update(path, { phase: { kind: "idle" }, trial: false });
}

/** A stop that is under way cannot be called off, so a start that overtakes one turns it into a restart. */
function bringBack(draft: Draft, path: string, cause: Cause): void {
  if (draft.get(path).stop) restartAlone(draft, path, cause);
  else revive(draft, path, cause);
}

/**
 * Lifts the hold and the timed rest of this node and of its ancestors. An ancestor's pass to its other children, so
 * they stay down.
 */
function release(draft: Draft, path: string, cause: Cause): void {
  passRestsDown(draft, path, cause);
  endTimedRests(draft, path, cause);
  const chain = [draft.get(path), ...ancestorsOf(draft, draft.get(path))]
    .map((node) => node.spec.path)
    .reverse();
  for (const link of chain) {
    const node = draft.get(link);
    if (link !== path) {
      for (const child of childrenOf(draft, node)) {
        if (node.held && !child.held) hold(draft, child.spec.path, { ...node.held, by: "hand" });
      }
      if (node.held || node.phase.kind !== "idle") bringBack(draft, link, cause);
    }
    if (node.held) draft.update(link, { held: null });
  }
}

/** The long-running processes under a node. Those under a supervisor that is down have nothing to roll. */
function rollTargets(draft: Draft, node: Node): string[] {
  if (!wantsToRun(node)) return [];
  if (hasRole(node, "service") || hasRole(node, "system")) return [node.spec.path];
  return isUp(node.phase) ? childrenOf(draft, node).flatMap((child) => rollTargets(draft, child)) : [];
}
