// The tree as operators see it.
import { formatDuration } from "../../../lib/config/units.ts";
import {
  type Blocker,
  blockerBelow,
  blockerOf,
  firstGate,
  type Gate,
  isBusy,
  nextGate,
  survivorBlocker,
} from "./gates.ts";
import {
  ancestorsOf,
  type Cause,
  childrenOf,
  finderOf,
  hasRole,
  isBeingReplaced,
  isOutdated,
  isReplaceable,
  isResting,
  isUp,
  type Node,
  type NodeTest,
  nodeAt,
  type Rest,
  ROOT,
  TOP,
  type Tree,
} from "./model.ts";
import { blockerOfReplacement, blockerOfRestart } from "./restarts.ts";
import { describeCause, describeFault, describePids, describeTrial, nameOf } from "./wording.ts";

export const STATES = [
  "waiting",
  "starting",
  "running",
  "stopping",
  "backoff",
  "stopped",
  "exited",
  "failed",
  "resting",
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
  /** What it is waiting for. */
  readonly waitsFor?: string;
  /** Whether its state is only that of a supervisor above it, which starts nothing. */
  readonly inherited?: boolean;
  /** Whether it waits, at first hand or through others, for a child that rests. That is no fault of anyone's. */
  readonly awaitsRest?: boolean;
}

type Status = Pick<View, "state" | "detail" | "cause" | "waitsFor" | "inherited"> &
  Partial<Pick<View, "nextAttemptAtMs">>;

/** A rest with no end is the one that is told, since the end of a timed one would then change nothing. */
export function restStatus(
  rests: readonly Rest[],
  nowMs: number,
): Required<Pick<Status, "state" | "detail" | "cause" | "nextAttemptAtMs">> | null {
  const rest = rests.find(({ end }) => !end) ?? rests[0];
  if (!rest) return null;
  const { cause, reason, end } = rest;
  const detail = end ? `${reason}; starts again in ${formatDuration(Math.max(end.atMs - nowMs, 0))}` : reason;
  return { state: "resting", detail, cause, nextAttemptAtMs: end?.atMs ?? null };
}

export function describeBlocker({ kind, path, pids = [] }: Blocker): string {
  if (kind === "survivor") return `waiting for ${describePids(pids)} of its last run to end`;
  if (path === "system") return "waiting for Heartwood's services";
  if (path === ROOT) return "waiting for the children to have their first attempt";
  return {
    stopping: `waiting for ${path} to stop`,
    setup: `waiting for the set-up step ${path} to succeed`,
    order: `waiting for ${path}, which starts before it`,
    dependency: `waiting for ${path}, which it depends on`,
  }[kind];
}

/** `above` is set if a supervisor above the node starts nothing, to the status that its children inherit. */
function idleStatus(node: Node, blocker: Blocker | null, above: Status | null): Status {
  const { held, cause } = node;
  if (held)
    return {
      state: "stopped",
      detail: held.by === "hand" ? "stopped by hand" : "disabled in the config",
      cause: held.cause,
    };
  if (above) return { ...above, inherited: true };
  if (hasRole(node, "on_demand") && !node.attached)
    return { state: "waiting", detail: "waiting for a client to attach", cause };
  return {
    state: "waiting",
    detail: blocker ? describeBlocker(blocker) : "",
    cause,
    waitsFor: blocker?.kind === "survivor" ? undefined : blocker?.path,
  };
}

/** What a replacement is doing, or what came of it. */
function describeReplacement({ other, failedReplacement, lastRun }: Node): string | undefined {
  if (other?.kind === "starting") return `run ${other.run} is starting, to replace run ${lastRun}`;
  if (failedReplacement) return `its replacement ${describeFault(failedReplacement.failure.fault)}`;
  return other && `run ${other.run} is stopping beside it`;
}

function isStoppingByItself({ spec, phase, stop }: Node): boolean {
  return spec.kind === "process" && phase.kind === "stopping" && !phase.failure && !stop;
}

function viewOf(node: Node, blocker: Blocker | null, above: Status | null, nowMs: number): View {
  const { phase } = node;
  const view = (state: State, detail: string, cause: Cause, nextAttemptAtMs: number | null = null): View => ({
    node,
    state,
    detail,
    cause,
    nextAttemptAtMs,
  });
  const isToStart = phase.kind === "idle" || phase.kind === "backoff" || phase.kind === "deciding";
  const rest =
    isResting(node) &&
    isToStart &&
    !node.other &&
    !node.held &&
    above?.state !== "stopped" &&
    restStatus(node.rests ?? [], nowMs);
  if (rest) return { node, ...rest };
  if (above && (phase.kind === "backoff" || phase.kind === "deciding"))
    return { node, nextAttemptAtMs: null, ...above, inherited: true };
  switch (phase.kind) {
    case "idle":
      if (node.other && (node.held || node.rests || above))
        return view("stopping", "", node.held?.cause ?? node.cause);
      return { node, nextAttemptAtMs: null, ...idleStatus(node, blocker, above) };
    case "starting":
    case "running": {
      const outdated = isOutdated(node) ? "runs an older definition than the config's" : "";
      const deferred = node.dueRestart ? "is due a restart" : "";
      return view(
        phase.kind,
        describeReplacement(node) ?? (node.trial ? "on trial" : outdated || deferred),
        node.cause,
      );
    }
    case "stopping":
      return phase.failure
        ? view("stopping", describeFault(phase.failure.fault), { kind: "failure", failure: phase.failure })
        : view(
            "stopping",
            isStoppingByItself(node) ? "of its own accord" : "",
            node.stop?.cause ?? node.cause,
          );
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

function statusBelow(view: View, above: Status | null, nowMs: number): Status | null {
  const { node, state, detail, cause, waitsFor } = view;
  if (above && !(node.held && above.state === "resting")) return above;
  if (isUp(node.phase) && !node.stop) return null;
  const { path } = node.spec;
  if (node.held)
    return {
      state: "stopped",
      detail: path === TOP ? "shutting down" : idleStatus(node, null, null).detail,
      cause: node.held.cause,
    };
  if (isResting(node) && state !== "failed" && state !== "exited") return restStatus(node.rests ?? [], nowMs);
  if (state === "waiting") return { state, detail, cause, waitsFor };
  const because = node.stop?.cause ?? cause;
  const chain: Cause =
    because.kind === "outside" || because.kind === "ancestor" ? because : { kind: "ancestor", path, because };
  if (state === "exited") return { state, detail: `${nameOf(path)} has ended`, cause: chain };
  return {
    state: "waiting",
    detail: `waiting for ${nameOf(path)}, which ${state === "failed" ? "is parked" : "is restarting"}`,
    cause: chain,
    waitsFor: path,
  };
}

const restingNodes = finderOf(({ rests }) => rests !== undefined);

/** The views of the wanted nodes, in start order. */
export function viewTree(tree: Tree, nowMs: number, isWanted = (_: Node): boolean => true): View[] {
  const hasRests = [...restingNodes(tree)].length > 0;
  const views: View[] = [];
  // What rests or waits for a rest, and the groups that hold it. A child only ever waits for an earlier one.
  const delayed = new Set<string>();
  const visit = (node: Node, gate: Gate, above: Status | null): void => {
    // A process's view bears on the others' only through `delayed`.
    if (node.spec.kind === "process" && !hasRests && !isWanted(node)) return;
    let view = viewOf(node, node.phase.kind === "idle" ? blockerOf(tree, gate, node) : null, above, nowMs);
    if (view.waitsFor !== undefined && delayed.has(view.waitsFor)) view = { ...view, awaitsRest: true };
    if (view.awaitsRest || view.state === "resting")
      for (const { spec } of [node, ...ancestorsOf(tree, node)]) delayed.add(spec.path);
    if (isWanted(node)) views.push(view);
    if (node.spec.kind !== "group") return;
    const below = statusBelow(view, above, nowMs);
    let inner = firstGate(tree, node, blockerBelow(tree, gate, node));
    for (const child of childrenOf(tree, node)) {
      visit(child, inner, below);
      inner = nextGate(tree, node, inner, child);
    }
  };
  const top = tree.nodes.get(TOP);
  if (top) visit(top, { ...firstGate(tree, top), all: null }, null);
  return views;
}

/** The short answer to "why?". */
export function summarize(view: View): string {
  const { other, failedReplacement: failed } = view.node;
  const sentences = [summarizeState(view)];
  if (other?.kind === "starting")
    sentences.push(
      `Run ${other.run} is starting beside it because ${describeCause(other.cause)}, and takes over once it is ready.`,
    );
  else if (other) sentences.push(`Run ${other.run} is being stopped because ${describeCause(other.cause)}.`);
  if (failed && failed.failure.run !== other?.run)
    sentences.push(
      `Run ${failed.failure.run} did not replace it, because ${describeCause({ kind: "failure", failure: failed.failure }, "that run")}.`,
    );
  return sentences.join(" ");
}

/** Whether a later run than its current one has been started, so that its count of starts says nothing of this one. */
function hasHadLaterRun({ other, failedReplacement, lastRun }: Node): boolean {
  return Math.max(other?.run ?? 0, failedReplacement?.failure.run ?? 0) > lastRun;
}

function summarizeState({ node, state, detail, cause }: View): string {
  const name = nameOf(node.spec.path);
  const because = `because ${describeCause(cause)}`;
  const { phase } = node;
  if (isUp(phase))
    return `${name} is ${state}. It was ${node.starts > 1 && (cause.kind !== "outside" || !hasHadLaterRun(node)) ? "restarted" : "started"} ${because}.`;
  if (isStoppingByItself(node)) return `${name} has said that it is stopping, though it was not asked to.`;
  if (state === "waiting") return `${name} is ${detail || "waiting"}. It is to start ${because}.`;
  if (state === "resting") return `${name} is resting because ${detail}.`;
  if (state === "stopped" && node.held?.by === "config")
    return `${name} is stopped because the config has \`enabled: false\`.`;
  if (phase.kind === "parked") return `${name} is parked ${because}, and ${phase.reason}.`;
  if (phase.kind === "backoff" && state === "backoff")
    return `${name} is backing off ${because}; ${phase.reason}.`;
  if (phase.kind === "done")
    return `${name} has ended ${because}, and ${hasRole(node, "setup") && phase.ok ? "its set-up is done" : `it is ${node.spec.restart}`}.`;
  return `${name} is ${state === "backoff" ? "about to restart" : state} ${because}.`;
}

const isChanging: NodeTest = ({ nodes }, node) =>
  Boolean(node.stop || node.roll || node.leaving) ||
  isBeingReplaced(node) ||
  nodes.someChild(node.spec.path, isChanging);

/** Whether all that a command set going at this path has come to rest: stopped, ready, failed or blocked. */
export function isSettled(tree: Tree, path: string): boolean {
  const node = tree.nodes.get(path);
  if (!node) return true;
  if (isChanging(tree, node) || isBusy(tree, node)) return false;
  if (node.held || node.rests || node.phase.kind !== "idle" || survivorBlocker(tree, node)) return true;
  // It may only be waiting for others to stop, which will not last.
  return !ancestorsOf(tree, node).some(
    (above) => above.phase.kind === "stopping" || firstGate(tree, above).all,
  );
}

/** Why a child has not had its pending restart, as the rest of a sentence that begins with its name. */
export function describeDeferral(tree: Tree, path: string): string {
  const node = nodeAt(tree, path);
  const blocker = isReplaceable(node) ? blockerOfReplacement(tree, node) : blockerOfRestart(tree, node);
  return `is due a restart, but runs on as it was, since it would be ${blocker ? describeBlocker(blocker) : "waiting"}`;
}

/** Why a child's last replacement did not take over, and what to do. It is empty if there has been no such failure. */
export function describeFailedReplacement({ spec, failedReplacement }: Node): string {
  if (!failedReplacement) return "";
  const { run, fault } = failedReplacement.failure;
  return `its new run ${run} ${describeFault(fault)}; mend or undo the change, or try again with \`heartwood restart ${spec.path}\``;
}
