// Whether what a command set going has come to rest, and what of it did not start.
import type { Entry } from "../../state/core/entry.ts";
import type { Exit, Node, Tree } from "../../tree/model.ts";
import { hasRole, isOutdated, subtreeOf } from "../../tree/model.ts";
import { isStuck } from "../../tree/restarts.ts";
import { isInHaltedRoll, WATCH_MS } from "../../tree/roll.ts";
import { isInScope } from "../../tree/scope.ts";
import { describeDeferral, describeFailedReplacement, type View } from "../../tree/view.ts";
import { type CauseKind, kindOf } from "../../tree/wording.ts";

const SOON_MS = 5000;
const QUOTED_LINES = 10;
/** How many other failures the error of a halted roll names. It travels in a header, so it has to stay short. */
const NAMED_WITH_HALT = 5;

export interface StartFailure {
  readonly path: string;
  /** The rest of a sentence that begins with the path. */
  readonly text: string;
  readonly cause?: CauseKind;
  readonly exit?: Exit;
  readonly lastLines?: readonly string[];
  readonly waitsFor?: string;
}

export interface Outcome {
  readonly failures: readonly StartFailure[];
  /** The journal's entries for the runs that did not stop in time. */
  readonly kills: readonly Entry[];
}

export const NOTHING_WRONG: Outcome = { failures: [], kills: [] };

/** The views of what the command was to start and has yet to. A group stands for all that is under it. */
export function waitingOf(views: readonly View[], isOurs: (node: Node) => boolean): View[] {
  return views.filter(
    ({ node, waitsFor, inherited, awaitsRest }) =>
      waitsFor !== undefined && !inherited && !awaitsRest && isOurs(node) && !hasRole(node, "on_demand"),
  );
}

/** Whether any of them waits for a child that is on its way. One in `failed` has had its chance. */
export function mayYetStart(tree: Tree, waiting: readonly View[], failed: ReadonlySet<string>): boolean {
  const awaited = new Set(waiting.flatMap(({ waitsFor }) => waitsFor ?? []));
  return [...awaited].some((path) => !isStuck(tree, path, failed));
}

/** Whether it has failed, and its next run is worth waiting for. */
export function restartsSoon(node: Node | undefined, nowMs: number): boolean {
  const phase = node?.phase;
  return phase?.kind === "deciding" || (phase?.kind === "backoff" && phase.untilMs - nowMs <= SOON_MS);
}

/** The time by which each of these runs that has no `ready` will have stayed up long enough to count as started. */
export function watchedUntilMs(tree: Tree, runs: ReadonlyMap<string, number>): number {
  let untilMs = 0;
  for (const [path, run] of runs) {
    const node = tree.nodes.get(path);
    if (node?.spec.kind !== "process" || !(node.spec.readyAtSpawn || node.spec.readyAtListen)) continue;
    const { phase } = node;
    if (phase.kind === "running" && phase.run === run)
      untilMs = Math.max(untilMs, (phase.readyAtMs ?? 0) + WATCH_MS);
  }
  return untilMs;
}

/** The children that were down because of a failure already, before the command. */
export function earlierFailures(views: readonly View[]): StartFailure[] {
  return views
    .filter(
      ({ state, cause, inherited }) =>
        (state === "failed" || state === "backoff") && !inherited && kindOf(cause) !== "clean_exit",
    )
    .map(({ node, detail, cause }) => ({ path: node.spec.path, text: detail, cause: kindOf(cause) }));
}

/** What still runs an older definition than the config's, and is not on its way to the new one. */
export function unappliedChanges(tree: Tree): StartFailure[] {
  return [...tree.nodes.values()].flatMap((node) => {
    const { path } = node.spec;
    const isBehind = (each: Node): boolean => isOutdated(each) || each.keeps !== undefined;
    if (node.rollHalt && subtreeOf(tree, node).some(isBehind))
      return [{ path, text: `does not run its new definition: ${node.rollHalt}` }];
    if (node.failedReplacement && isBehind(node) && !isInHaltedRoll(tree, node))
      return [{ path, text: `does not run its new definition: ${describeFailedReplacement(node)}` }];
    return node.dueRestart?.deferred && isOutdated(node)
      ? [{ path, text: describeDeferral(tree, path) }]
      : [];
  });
}

/** The error for a command whose roll halted. It takes the outcome's place, so it names what else failed too. */
export function describeHalt(
  halt: StartFailure,
  failures: readonly StartFailure[],
  mask: (text: string) => string,
): string {
  const isRolled = ({ path }: StartFailure): boolean => isInScope(path, halt.path);
  const lines = failures.find(isRolled)?.lastLines ?? [];
  const others = failures.filter((failure) => !isRolled(failure));
  return [
    `${halt.path}: ${halt.text}`,
    ...lines.slice(-QUOTED_LINES).map((line) => `  | ${mask(line)}`),
    ...others.slice(0, NAMED_WITH_HALT).map(({ path, text }) => `${path} ${mask(text)}`),
    ...(others.length > NAMED_WITH_HALT ? ["`heartwood check` lists what else failed."] : []),
  ].join("\n");
}
