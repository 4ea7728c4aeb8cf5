// When a child's failures amount to a trouble, and when that is over. It reads no clock and does no I/O.

import { parseJobPath } from "../../jobs/paths.ts";
import {
  ancestorsOf,
  type Exit,
  type Failure,
  hasFailedForGood,
  hasRole,
  isBeingReplaced,
  type Node,
  type Note,
  originOf,
  subtreeOf,
  TOP,
  type Tree,
} from "../../tree/model.ts";
import { isOwn } from "../../tree/scope.ts";
import { signatureOf } from "../../tree/signature.ts";
import { nameOf } from "../../tree/wording.ts";
import { endOfStreak, isStreakKind, type StreakKind } from "./streaks.ts";

export const FLAPPING = { failures: 10, windowMs: 3_600_000, calmMs: 900_000 } as const;
/** How long a child that was given a fresh start must stay up to have recovered. */
export const FRESH_START_CALM_MS = 5000;
/** How long it must stay up to have recovered, if it has `recovery_timeout: never`. */
const USUAL_CALM_MS = 60_000;

export type Kind =
  | "parked"
  | "setup_failed"
  | "escalated"
  | "flapping"
  | "limit_breached"
  | "spend_limit"
  | "spend_warning"
  | "failed"
  | "blocked"
  | "roll_halted"
  | "not_accepting"
  | "replacement_failed"
  | StreakKind
  | "disk_full"
  | "state_lost"
  | "heartbeats_overdue"
  | "service_down";

export interface Resolution {
  readonly why: string;
  readonly by: "recovery" | "person";
}

export interface Trouble {
  readonly kind: Kind;
  readonly count: number;
  readonly cause: string;
  readonly lastLines: readonly string[];
  /** The latest run to have failed. */
  readonly run: number;
  /** The process whose failure began it: the child itself, or one under a supervisor that gave up. */
  readonly culprit: string;
  readonly culpritRun?: number;
  /** Tells its cause from another. */
  readonly signature?: string;
}

/** All that is remembered of one child. It is stored as JSON. */
export interface TroubleHistory {
  readonly troubles: readonly Trouble[];
  /** Its latest failures that spent no budget, timed on the driver's clock. */
  readonly failures: readonly { readonly run: number; readonly atMs: number }[];
}

export const EMPTY: TroubleHistory = { troubles: [], failures: [] };

/** How a run's failure was told in the journal, and the end of its output. */
export type FailureLookup = (
  path: string,
  run: number,
) => { message: string; lastLines: readonly string[]; fault?: string; exit?: Exit };

/** Opens a trouble, or counts one that is open again. */
export function withTrouble(
  history: TroubleHistory,
  trouble: Omit<Trouble, "count">,
  first = 1,
): TroubleHistory {
  const earlier = history.troubles.find(({ kind }) => kind === trouble.kind);
  const others = history.troubles.filter((other) => other !== earlier);
  return { ...history, troubles: [...others, { ...trouble, count: earlier ? earlier.count + 1 : first }] };
}

/** Counts one more failure that was answered with a restart. `trouble` is opened once there are too many. */
export function withFailure(
  history: TroubleHistory,
  failure: TroubleHistory["failures"][number],
  historyFrom: number,
  trouble: () => Omit<Trouble, "count" | "kind">,
): TroubleHistory {
  const failures = [...recentFailures(history, historyFrom, failure.atMs), failure];
  if (failures.length < FLAPPING.failures && !history.troubles.some(({ kind }) => kind === "flapping"))
    return { ...history, failures };
  return withTrouble({ ...history, failures: [] }, { ...trouble(), kind: "flapping" }, FLAPPING.failures);
}

/** The history after a note about its child. `node` is the child as the note's step left it. */
export function afterNote(
  history: TroubleHistory,
  note: Note,
  node: Node,
  nowMs: number,
  lookUp: FailureLookup,
): TroubleHistory {
  const { path, run } = note;
  const describe = (
    origin: Pick<Failure, "path" | "run">,
    verdict: string,
  ): Omit<Trouble, "count" | "kind"> => {
    const { lastLines, fault, exit } = lookUp(origin.path, origin.run);
    return {
      cause: `${nameOf(path)} ${lookUp(path, run).message}${verdict}`,
      lastLines,
      run,
      culprit: origin.path,
      culpritRun: origin.run,
      signature: signatureOf(`${origin.path} ${fault}`, fault === "exit" ? exit : null, lastLines),
    };
  };
  const raise = (kind: Kind, origin: Pick<Failure, "path" | "run">, verdict: string): TroubleHistory =>
    withTrouble({ ...history, failures: [] }, { ...describe(origin, verdict), kind });

  if (note.kind === "parked" && node.phase.kind === "parked")
    return raise("parked", originOf(node.phase.failure), `; it is parked: ${note.reason}`);
  if (note.kind === "failed" && note.failure.fault.kind === "gave_up")
    return raise("escalated", originOf(note.failure), "");
  if (note.kind === "failed" && hasRole(node, "setup") && node.phase.kind === "done")
    return raise("setup_failed", note, "; it is a set-up step, and is not tried again");
  if (note.kind === "failed" && hasRole(node, "service") && !isOwn(path) && hasFailedForGood(node))
    return raise("failed", note, `; it is ${node.spec.restart}, and is not tried again`);
  // Only a failure that is answered with a restart counts, so the one that spends the budget never does.
  if (note.kind !== "backoff" || note.clean || node.spec.kind !== "process") return history;
  return withFailure(history, { run, atMs: nowMs }, node.historyFrom, () =>
    describe(note, `; it has failed ${FLAPPING.failures} times within an hour`),
  );
}

function recentFailures(
  { failures }: TroubleHistory,
  historyFrom: number,
  nowMs: number,
): TroubleHistory["failures"] {
  return failures.filter(({ run, atMs }) => run >= historyFrom && nowMs - atMs < FLAPPING.windowMs);
}

/** How long it has worked since its last failure, over any clean exits. Negative if it is not working. */
export function upForMs({ phase, trial, cleanMs }: Node, nowMs: number): number {
  if (trial) return -1;
  if (phase.kind === "running") return (cleanMs ?? 0) + nowMs - (phase.readyAtMs ?? phase.startedAtMs);
  return phase.kind === "backoff" ? (cleanMs ?? -1) : -1;
}

/** Whether it is down or on trial because of a failure. */
function isFailing(node: Node): boolean {
  const { phase } = node;
  const failure = "failure" in phase ? phase.failure : null;
  const isRetrying = phase.kind === "starting" && node.cause.kind === "failure" && node.cleanMs === undefined;
  return (
    node.trial ||
    isRetrying ||
    hasFailedForGood(node) ||
    (failure !== null && failure.fault.kind !== "clean_exit")
  );
}

function holdOn(tree: Tree, node: Node): Node["held"] {
  return [node, ...ancestorsOf(tree, node)].find((each) => each.held)?.held ?? null;
}

export function byRecovery(why: string): Resolution {
  return { why, by: "recovery" };
}

export function byPerson(why: string): Resolution {
  return { why, by: "person" };
}

/** A supervisor has recovered when nothing under it is failing, and what brought it down has stayed up or is gone. */
function groupResolution(
  trouble: Trouble,
  tree: Tree,
  group: Node,
  calmMs: number,
  nowMs: number,
): Resolution | undefined {
  if (subtreeOf(tree, group).some((node) => isFailing(node) && !holdOn(tree, node))) return undefined;
  const culprit = tree.nodes.get(trouble.culprit);
  if (!culprit || holdOn(tree, culprit))
    return byPerson(`${trouble.culprit} was ${culprit ? "stopped" : "removed"}, and the rest has stayed up`);
  const hasEnded = culprit.phase.kind === "done" || hasRole(culprit, "on_demand");
  return hasEnded || upForMs(culprit, nowMs) >= calmMs ? byRecovery("it has stayed up") : undefined;
}

/** Whether the child at fault has been mended, by a person or a passed trial, since the failure. */
export function isForgiven({ culprit, culpritRun, run }: Trouble, tree: Tree): boolean {
  const node = tree.nodes.get(culprit);
  return !node || node.held !== null || node.historyFrom > (culpritRun ?? run);
}

/** Why the trouble is over, or undefined while it lasts. */
function resolutionOf(
  trouble: Trouble,
  tree: Tree,
  node: Node | undefined,
  nowMs: number,
  withinLimitsMs: number,
): Resolution | undefined {
  const { kind } = trouble;
  if (!node) return byPerson("it was removed");
  // The ledger ends these, whatever the child does.
  if (kind === "spend_limit" || kind === "spend_warning") return undefined;
  if (kind === "blocked" && (node.phase.kind === "stopping" || isBeingReplaced(node))) return undefined;
  const held = holdOn(tree, node);
  if (held) return byPerson(held.by === "hand" ? "it was stopped by hand" : "it was disabled in the config");
  // The tree knows nothing of connections, so `LastingTroubles` ends this one.
  if (kind === "not_accepting") return undefined;
  if (isStreakKind(kind)) {
    const why = endOfStreak(kind, node, nowMs);
    return why === undefined ? undefined : byRecovery(why);
  }
  if (kind === "roll_halted")
    return node.rollHalt || node.roll ? undefined : byPerson("the roll was finished or undone");
  if (kind === "replacement_failed")
    return node.failedReplacement || isBeingReplaced(node)
      ? undefined
      : byPerson("it was replaced, or the change was undone");
  if (node.phase.kind === "done" && node.phase.ok) return byRecovery("it ran and succeeded");
  if (kind === "blocked") return node.phase.kind === "running" ? byRecovery("it is running") : undefined;
  // An idle job proves nothing: it takes a later run that succeeds.
  if (parseJobPath(node.spec.path)) return undefined;
  // A passed trial, a start by hand, a new definition and a fresh `up` all forgive the runs before them.
  const forgiven = node.historyFrom > trouble.run;
  const recoveryMs = node.spec.trialMs || USUAL_CALM_MS;
  const unforgivenMs = kind === "flapping" ? FLAPPING.calmMs : recoveryMs;
  const calmMs = forgiven ? Math.min(recoveryMs, FRESH_START_CALM_MS) : unforgivenMs;
  if (kind !== "limit_breached" && trouble.culprit !== node.spec.path) {
    const neededMs = isForgiven(trouble, tree) ? Math.min(calmMs, FRESH_START_CALM_MS) : calmMs;
    return upForMs(node, nowMs) < neededMs
      ? undefined
      : groupResolution(trouble, tree, node, neededMs, nowMs);
  }
  if (upForMs(node, nowMs) < calmMs) return undefined;
  if (kind !== "limit_breached") return byRecovery("it has stayed up");
  return withinLimitsMs < calmMs ? undefined : byRecovery("it has stayed within its limits");
}

export interface Review {
  /** The same object if nothing has changed. */
  readonly history: TroubleHistory;
  readonly recoveries: readonly (Resolution & { readonly kind: Kind })[];
}

/** Drops the troubles that are over and the failures that no longer count. `withinLimitsMs` is the time since its last breach. */
export function review(
  history: TroubleHistory,
  tree: Tree,
  path: string,
  nowMs: number,
  withinLimitsMs = Number.POSITIVE_INFINITY,
): Review {
  // Before the tree's first step and during a shutdown, a child's state says nothing of its health.
  if (tree.nodes.get(TOP)?.held !== null) return { history, recoveries: [] };
  const node = tree.nodes.get(path);
  const recoveries = history.troubles.flatMap((trouble) => {
    // These are Heartwood's own troubles, which lasting.ts resolves.
    if (["disk_full", "state_lost", "heartbeats_overdue", "service_down"].includes(trouble.kind)) return [];
    const resolution = resolutionOf(trouble, tree, node, nowMs, withinLimitsMs);
    return resolution ? [{ kind: trouble.kind, ...resolution }] : [];
  });
  const failures = node ? recentFailures(history, node.historyFrom, nowMs) : [];
  if (recoveries.length === 0 && failures.length === history.failures.length) return { history, recoveries };
  const troubles = history.troubles.filter(({ kind }) => !recoveries.some((over) => over.kind === kind));
  return { history: { troubles, failures }, recoveries };
}
