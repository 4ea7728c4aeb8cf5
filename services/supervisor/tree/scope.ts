// Which part of the tree a path is in.
import { isWithin } from "../../../lib/tree-path.ts";
import { ROOT } from "./model.ts";

/** Whether it is one of Heartwood's services, a pool or a job, and so not under the user's root. */
export function isOwn(path: string): boolean {
  return /^(system|pools|jobs)(\/|$)/.test(path);
}

/** As `isWithin`, but the root's scope is only the user's tree. */
export function isInScope(path: string, scope: string): boolean {
  return scope === ROOT ? !isOwn(path) : isWithin(path, scope);
}

/** The supervisor's own path. It has no node in the tree. */
export const SUPERVISOR_PATH = "system/supervisor";
