// The browser's copy of the tree.
import {
  type Child,
  ChildKind,
  type SyncChildrenResponse,
} from "../../gen/heartwood/supervisor/v1/supervisor_pb.ts";
import { toMs } from "../../lib/rpc/time.ts";
import { msOf } from "./format.ts";

export interface Node {
  readonly child: Child;
  readonly nextPath: string;
  /** When its current run began, by the supervisor's clock. */
  readonly startedAtMs: number | undefined;
}

/** By path, in tree order. */
export type Tree = ReadonlyMap<string, Node>;

export const EMPTY_TREE: Tree = new Map();

/** The tree after all the responses of one sync. It is the same object if nothing has changed. */
export function applyChanges(tree: Tree, responses: readonly SyncChildrenResponse[]): Tree {
  const changed = new Map<string, Node>();
  for (const { children, time } of responses) {
    for (const { child, nextPath } of children) {
      const uptimeMs = toMs(child?.uptime);
      const startedAtMs = uptimeMs === null ? undefined : msOf(time) - uptimeMs;
      if (child) changed.set(child.path, { child, nextPath, startedAtMs });
    }
  }
  const firstPath = responses.at(-1)?.firstPath ?? "";
  if (changed.size === 0 && firstPath === tree.keys().next().value) return tree;
  const find = (path: string): Node | undefined => changed.get(path) ?? tree.get(path);
  const next = new Map<string, Node>();
  for (let node = find(firstPath); node && !next.has(node.child.path); node = find(node.nextPath))
    next.set(node.child.path, node);
  return next;
}

export function isProcess(child: Child): boolean {
  return child.kind === ChildKind.PROCESS;
}

export function nameOf(path: string): string {
  return path.slice(path.lastIndexOf("/") + 1);
}

/** What holds a child, from the top down. */
export function ancestorsOf(tree: Tree, child: Child): Child[] {
  const parent = tree.get(child.parent)?.child;
  return parent ? [...ancestorsOf(tree, parent), parent] : [];
}

/** The child at a path; or if that has left the tree, as a job's run soon does, the nearest that held it. */
export function nearestTo(tree: Tree, path: string): Child | undefined {
  const cut = Math.max(path.lastIndexOf("/"), path.lastIndexOf("."));
  return tree.get(path)?.child ?? (cut > 0 ? nearestTo(tree, path.slice(0, cut)) : undefined);
}

/** The children at and under a path. An empty one holds them all. */
export function subtreeOf(tree: Tree, path: string): Child[] {
  const found = new Map<string, Child>();
  for (const { child } of tree.values())
    if (path === "" || child.path === path || found.has(child.parent)) found.set(child.path, child);
  return [...found.values()];
}
