// What must hold once the faults have ended. It asks none of the tree's own gates why a child waits.
import {
  ancestorsOf,
  childrenOf,
  hasRole,
  isLive,
  isOutdated,
  isUp,
  subtreeOf,
  TOP,
} from "../../services/supervisor/tree/model.ts";
import { isSettled } from "../../services/supervisor/tree/view.ts";
import { SERVICES } from "./services.ts";

function isWell({ phase }): boolean {
  return phase.kind === "running" || (phase.kind === "done" && phase.ok);
}

/** Whether the design lets this child wait for its start. */
function mayWait(tree, node): boolean {
  const parent = tree.nodes.get(node.parent);
  if (node.held || !isUp(parent.phase) || (hasRole(node, "on_demand") && !node.attached)) return true;
  const isLacking = (needed) => {
    const children = childrenOf(tree, needed);
    if (!isWell(needed) && needed.spec.strategy !== "replicas") return true;
    if (needed.spec.strategy !== "replicas") return children.some((child) => !child.held && isLacking(child));
    return !children.some(isWell) || children.some((child) => hasRole(child, "setup") && !isWell(child));
  };
  const needs = [node, ...ancestorsOf(tree, node)].flatMap(({ spec }) => spec.dependsOn);
  if (needs.some((path) => isLacking(tree.nodes.get(path)))) return true;
  if (parent.spec.strategy === "replicas") return mayWait(tree, parent);
  const siblings = childrenOf(tree, parent);
  return siblings.slice(0, siblings.indexOf(node)).some((earlier) => {
    if (earlier.held || hasRole(earlier, "on_demand")) return false;
    const steps = earlier.spec.strategy === "replicas" ? childrenOf(tree, earlier) : [earlier];
    if (steps.some((own) => hasRole(own, "setup") && !own.held && !isWell(own))) return true;
    return parent.spec.strategy !== "one_for_one" && ["idle", "starting"].includes(earlier.phase.kind);
  });
}

function complaintAbout(world, node): string | false {
  const { tree, claims } = world.supervisor;
  const { spec, phase, held } = node;
  const [process, second] = world.machine.at(spec.path);
  if (!isSettled(tree, spec.path)) return "is not settled";
  if (node.rests) return "is still resting";
  if (second) return "has two runs";
  if (held?.by === "hand" && !world.checks.stopped.has(spec.path)) return "is held, and nobody stopped it";
  if (held?.by === "config" && spec.enabled) return "is held, though it is enabled";
  if (held && isLive(phase)) return "is held, and is live";
  if (node.attached && !claims.has(spec.path)) return "has a client that is gone";
  if (process && process.run !== phase.run) return "has a process that the tree does not know";
  switch (phase.kind) {
    case "idle":
      return !mayWait(tree, node) && "waits for nothing";
    case "starting":
      return (
        !childrenOf(tree, node).some((child) => ["idle", "starting"].includes(child.phase.kind)) &&
        "is starting"
      );
    case "running":
      if (node.trial) return "is still on trial";
      if (spec.kind === "group") return false;
      if (node.dueRestart && !mayWait(tree, node)) return "is due a restart that nothing holds back";
      if (
        isOutdated(node) &&
        !tree.nodes.get(node.parent).rollHalt &&
        !node.dueRestart &&
        !node.failedReplacement
      )
        return "runs an old definition";
      return (
        (!process?.alive || process.hung || process.defect || process.stopping) &&
        "is shown as running, and is not"
      );
    case "parked":
      return phase.trialAtMs !== null && "awaits a trial";
    case "done":
      return false;
    default:
      return `is in ${phase.kind}`;
  }
}

/** Empty when the tree has come to rest in a right state, or has shut down and left nothing. */
export function complaintsOf(world): string[] {
  const { applied, disk, machine, supervisor } = world;
  const { tree } = supervisor;
  if (!supervisor.alive) return ["there is no supervisor"];
  const nodes = subtreeOf(tree, tree.nodes.get(TOP));
  const about = (find) => nodes.flatMap((node) => (find(node) ? `${node.spec.path} ${find(node)}` : []));
  if (disk.shutdown) {
    return [
      ...[...machine.families.values()].map(({ path }) => `${path} has outlived the shutdown`),
      ...about(({ spec, phase }) => (isLive(phase) || !isSettled(tree, spec.path)) && "is not down"),
    ];
  }
  const wanted = [TOP, "system", ...SERVICES, ...applied.paths];
  if (String(nodes.map(({ spec }) => spec.path)) !== String(wanted))
    return ["the tree differs from the config"];
  if (tree.nodes.get("/").phase.kind === "done")
    return ["the root has given up, and Heartwood has not exited"];
  return about((node) => complaintAbout(world, node));
}

/** After `start /` in a calm world, nothing has a reason to be parked, stopped by hand or ended in failure. */
export function leftBehind({ supervisor }): string[] {
  return [...supervisor.tree.nodes.values()]
    .filter(
      ({ phase, held }) =>
        held?.by === "hand" || phase.kind === "parked" || (phase.kind === "done" && !phase.ok),
    )
    .map(({ spec }) => `${spec.path} was not started by \`start /\``);
}
