import { suggestion } from "../../../lib/config/values.ts";
import { invalid, notFound, refusal } from "../../../lib/rpc/refusals.ts";
import { type Node, ROOT, TOP, type Tree } from "../tree/model.ts";
import { SUPERVISOR_PATH } from "../tree/scope.ts";

/** Takes a path as people type it, with a slash at either end, and checks that something is there. */
export function existingPath(tree: Tree, given: string): string {
  const path = given === ROOT ? given : given.replace(/^\/|\/$/g, "");
  if (path === SUPERVISOR_PATH || tree.nodes.has(path)) return path;
  const known = [...tree.nodes.keys()].filter((key) => key !== TOP && key !== ROOT);
  const nested = known.find((key) => key.endsWith(`/${path}`));
  const hint = nested
    ? `; did you mean ${nested}?`
    : suggestion(path.slice(0, 200), known) || "; `heartwood status` lists them";
  throw notFound("NO_SUCH_CHILD", `there is no child at "${given}"${hint}`);
}

/** The node that a command names. */
export function targetOf(tree: Tree, given: string): Node {
  const path = existingPath(tree, given);
  const node = tree.nodes.get(path);
  if (path === TOP) throw invalid("NO_PATH", 'a path is needed; "/" is the whole tree');
  if (!node)
    throw refusal(
      "SYSTEM_CHILD",
      "the supervisor is replaced with `heartwood upgrade`, and stopped with `heartwood down`",
    );
  if (node.leaving) throw refusal("LEAVING", `${path} is being removed`);
  return node;
}
