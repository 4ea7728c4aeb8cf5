// What operators ask for. Each only changes what is wanted; the reconciler does the rest.
import type { Draft } from "./draft.ts";
import { wantsToRun } from "./gates.ts";
import { requestStop, revive } from "./lifecycle.ts";
import {
  ancestorsOf,
  type Cause,
  type CommandEvent,
  childrenOf,
  hasRole,
  isLive,
  isUp,
  type Node,
  subtreeOf,
} from "./model.ts";
import { restartAlone, startRoll } from "./roll.ts";

export function onCommand(draft: Draft, { type, path, what }: CommandEvent): void {
  const cause = draft.outside(what);
  const under = (): Node[] => subtreeOf(draft, draft.get(path));
  switch (type) {
    case "stop":
      hold(draft, path, { by: "hand", cause });
      return;
    case "start":
      release(draft, path, cause);
      for (const node of under()) {
        if (node.held?.by === "hand")
          draft.update(node.spec.path, { held: node.spec.enabled ? null : { ...node.held, by: "config" } });
        // Starting a subtree that is up does not run its finished set-up steps again.
        const finished = node.phase.kind === "done" && node.phase.ok && hasRole(node, "setup");
        if (!finished || node.spec.path === path) bringBack(draft, node.spec.path, cause);
      }
      return;
    case "restart":
      release(draft, path, cause);
      for (const node of under()) revive(draft, node.spec.path, cause);
      restartAlone(draft, path, cause);
      return;
    case "roll":
      release(draft, path, cause);
      revive(draft, path, cause);
      startRoll(draft, path, rollTargets(draft, draft.get(path)), cause);
      return;
    case "refresh":
      if (wantsToRun(draft.get(path))) restartAlone(draft, path, cause);
      return;
    case "attach":
      draft.update(path, { attached: true });
      restartAlone(draft, path, cause);
      return;
    case "detach":
      draft.update(path, { attached: false });
      // A reload may have made it an ordinary child, whose run is not the client's.
      if (hasRole(draft.get(path), "on_demand"))
        requestStop(draft, path, { cause, ordered: false, final: false });
      return;
  }
}

export function hold(draft: Draft, path: string, held: NonNullable<Node["held"]>): void {
  draft.update(path, { held });
  if (isLive(draft.get(path).phase))
    requestStop(draft, path, { cause: held.cause, ordered: false, final: false });
  else draft.update(path, { phase: { kind: "idle" }, trial: false });
}

/** A stop that is under way cannot be called off, so a start that overtakes one turns it into a restart. */
function bringBack(draft: Draft, path: string, cause: Cause): void {
  if (draft.get(path).stop) restartAlone(draft, path, cause);
  else revive(draft, path, cause);
}

/** Lets this node run. Under a supervisor that is held, the hold moves down to the other children. */
function release(draft: Draft, path: string, cause: Cause): void {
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
