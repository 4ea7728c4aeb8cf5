// The tree as operators see it.
import { formatDuration } from "../../../lib/config/units.ts";
import { isOutdated } from "./configure.ts";
import { type Blocker, blockerOf, firstGate, isBusy, nextGate } from "./gates.ts";
import {
  ancestorsOf,
  type Cause,
  childrenOf,
  hasRole,
  isUp,
  type Node,
  nodeAt,
  ROOT,
  TOP,
  type Tree,
} from "./model.ts";
import { describeCause, describeFault, describeTrial, nameOf } from "./wording.ts";

export const STATES = [
  "waiting",
  "starting",
  "running",
  "stopping",
  "backoff",
  "stopped",
  "exited",
  "failed",
] as const;

export type State = (typeof STATES)[number];

export interface View {
  readonly node: Node;
  readonly state: State;
  /** Short enough for a table. */
  readonly detail: string;
  /** What led to this state. */
  readonly cause: Cause;
  readonly nextAttemptAtMs: number | null;
}

type Standing = Pick<View, "state" | "detail" | "cause">;

function describeBlocker({ kind, path }: Blocker): string {
  if (path === "system") return "waiting for Heartwood's services";
  if (path === ROOT) return "waiting for the children to have their first attempt";
  return {
    stopping: `waiting for ${path} to stop`,
    setup: `waiting for the set-up step ${path} to succeed`,
    order: `waiting for ${path}, which starts before it`,
    dependency: `waiting for ${path}, which it depends on`,
  }[kind];
}

/** `above` is how a supervisor that starts nothing leaves its children. */
function idleStanding(node: Node, blocker: Blocker | null, above: Standing | null): Standing {
  const { held, cause } = node;
  if (held)
    return {
      state: "stopped",
      detail: held.by === "hand" ? "stopped by hand" : "disabled in the config",
      cause: held.cause,
    };
  if (above) return above;
  if (hasRole(node, "on_demand") && !node.attached)
    return { state: "waiting", detail: "waiting for a client to attach", cause };
  return { state: "waiting", detail: blocker ? describeBlocker(blocker) : "", cause };
}

function viewOf(node: Node, blocker: Blocker | null, above: Standing | null, nowMs: number): View {
  const { phase } = node;
  const view = (state: State, detail: string, cause: Cause, nextAttemptAtMs: number | null = null): View => ({
    node,
    state,
    detail,
    cause,
    nextAttemptAtMs,
  });
  if (above && (phase.kind === "backoff" || phase.kind === "deciding"))
    return { node, ...above, nextAttemptAtMs: null };
  switch (phase.kind) {
    case "idle":
      return { node, ...idleStanding(node, blocker, above), nextAttemptAtMs: null };
    case "starting":
    case "running": {
      const outdated = isOutdated(node) ? "runs an older definition than the config's" : "";
      return view(phase.kind, node.trial ? "on trial" : outdated, node.cause);
    }
    case "stopping":
      return phase.failure
        ? view("stopping", describeFault(phase.failure.fault), { kind: "failure", failure: phase.failure })
        : view("stopping", "", node.stop?.cause ?? node.cause);
    case "done": {
      const own = phase.cause.kind === "failure" ? describeFault(phase.cause.failure.fault) : undefined;
      const failedSetup = hasRole(node, "setup") && !phase.ok;
      return view(
        failedSetup ? "failed" : "exited",
        own ?? "temporary, and stopped with its siblings",
        phase.cause,
      );
    }
  }
  const cause: Cause = { kind: "failure", failure: phase.failure };
  const fault = describeFault(phase.failure.fault);
  if (phase.kind === "deciding") return view("backoff", fault, cause, phase.deadlineMs);
  if (phase.kind === "backoff") {
    return view(
      "backoff",
      `${fault}; restarts in ${formatDuration(Math.max(phase.untilMs - nowMs, 0))}`,
      cause,
      phase.untilMs,
    );
  }
  const trial = describeTrial(phase.trialAtMs === null ? null : phase.trialAtMs - nowMs);
  return view("failed", `${fault}; parked: ${phase.reason}; ${trial}`, cause, phase.trialAtMs);
}

function standingBelow(view: View, above: Standing | null): Standing | null {
  const { node, state, detail, cause } = view;
  if (above) return above;
  if (isUp(node.phase) && !node.stop) return null;
  const { path } = node.spec;
  if (node.held)
    return {
      state: "stopped",
      detail: path === TOP ? "shutting down" : idleStanding(node, null, null).detail,
      cause: node.held.cause,
    };
  if (state === "waiting") return { state, detail, cause };
  const because = node.stop?.cause ?? cause;
  const chain: Cause =
    because.kind === "outside" || because.kind === "ancestor" ? because : { kind: "ancestor", path, because };
  if (state === "exited") return { state, detail: `${nameOf(path)} has ended`, cause: chain };
  return {
    state: "waiting",
    detail: `waiting for ${nameOf(path)}, which ${state === "failed" ? "is parked" : "is restarting"}`,
    cause: chain,
  };
}

/** Every node, in start order. */
export function viewTree(tree: Tree, nowMs: number): View[] {
  const views: View[] = [];
  const visit = (node: Node, blocker: Blocker | null, above: Standing | null): void => {
    const view = viewOf(node, blocker, above, nowMs);
    views.push(view);
    if (node.spec.kind !== "group") return;
    const below = standingBelow(view, above);
    let gate = firstGate(tree, node);
    for (const child of childrenOf(tree, node)) {
      visit(child, child.phase.kind === "idle" ? blockerOf(tree, gate, child) : null, below);
      gate = nextGate(tree, node, gate, child);
    }
  };
  if (tree.nodes.has(TOP)) visit(nodeAt(tree, TOP), null, null);
  return views;
}

/** The one-sentence answer to "why?". */
export function summarize({ node, state, detail, cause }: View): string {
  const name = nameOf(node.spec.path);
  const because = `because ${describeCause(cause)}`;
  const { phase } = node;
  if (isUp(phase))
    return `${name} is ${state}. It was ${node.starts > 1 ? "restarted" : "started"} ${because}.`;
  if (state === "waiting") return `${name} is ${detail || "waiting"}. It is to start ${because}.`;
  if (state === "stopped" && node.held?.by === "config")
    return `${name} is stopped because the config has \`enabled: false\`.`;
  if (phase.kind === "parked") return `${name} is parked ${because}, and ${phase.reason}.`;
  if (phase.kind === "backoff" && state === "backoff")
    return `${name} is backing off ${because}; ${phase.reason}.`;
  if (phase.kind === "done")
    return `${name} has ended ${because}, and ${hasRole(node, "setup") && phase.ok ? "its set-up is done" : `it is ${node.spec.restart}`}.`;
  return `${name} is ${state === "backoff" ? "about to restart" : state} ${because}.`;
}

/** Whether all that a command set going at this path has come to rest: stopped, ready, failed or blocked. */
export function isSettled(tree: Tree, path: string): boolean {
  const node = tree.nodes.get(path);
  if (!node) return true;
  const isChanging = (under: Node): boolean =>
    Boolean(under.stop || under.roll || under.leaving) ||
    under.children.some((child) => isChanging(nodeAt(tree, child)));
  if (isChanging(node) || isBusy(tree, node)) return false;
  if (node.held || node.phase.kind !== "idle") return true;
  // It may only be waiting for others to stop, which will not last.
  return !ancestorsOf(tree, node).some(
    (above) => above.phase.kind === "stopping" || firstGate(tree, above).all,
  );
}
