// Runs of rests, stalls and self-restarts. One of each is routine, and a streak means that no work is being done.
import { type Fault, isLive, type Moment, type Node } from "./model.ts";

/** A run that lasts this long between two rests is taken to have done some work. */
export const WORKED_MS = 300_000;
export const LONG_REST_MS = 86_400_000;
/** The window is measured in time spent ready, so the delays that slow a loop do not end it. */
export const SELF_RESTARTS = {
  windowMs: 600_000,
  free: 3,
  loop: 5,
  firstDelayMs: 1000,
  maxDelayMs: 300_000,
  kept: 20,
} as const;
const STALLS_IN_A_ROW = 3;

function lastedMs({ phase }: Node, nowMs: number): number {
  return isLive(phase) ? nowMs - phase.startedAtMs : 0;
}

export function ageOf({ phase, ageMs }: Node, nowMs: number): number {
  return ageMs + (isLive(phase) && phase.readyAtMs !== null ? nowMs - phase.readyAtMs : 0);
}

/** Since when it has done nothing but rest, if it has. */
export function onlyRestedSince(node: Node, nowMs: number): number | undefined {
  return node.phase.kind === "done" || lastedMs(node, nowMs) >= WORKED_MS
    ? undefined
    : node.onlyRestedSinceWallMs;
}

/** Its self-restarts that still count. A person's `start` or `restart` forgives them, as does a new definition. */
export function recentSelfRestarts(node: Node, nowMs: number): NonNullable<Node["selfRestarts"]> {
  const fromMs = ageOf(node, nowMs) - SELF_RESTARTS.windowMs;
  return (node.selfRestarts ?? []).filter(({ run, ageMs }) => run >= node.historyFrom && ageMs > fromMs);
}

export function isInRestartLoop(node: Node, nowMs: number): boolean {
  return node.phase.kind !== "done" && recentSelfRestarts(node, nowMs).length >= SELF_RESTARTS.loop;
}

/** The wait before the next run, at this self-restart of the window. */
export function selfRestartDelayMs(count: number): number {
  const { free, firstDelayMs, maxDelayMs } = SELF_RESTARTS;
  return count <= free ? 0 : Math.min(firstDelayMs * 2 ** (count - free - 1), maxDelayMs);
}

/** A run that lasts for twice its timeout has made progress for a whole one, and so ends the streak. */
function stallsOf(node: Node, nowMs: number): Node["stalls"] {
  const { stalls, historyFrom } = node;
  return stalls && stalls.run >= historyFrom && lastedMs(node, nowMs) < 2 * stalls.timeoutMs
    ? stalls
    : undefined;
}

/** With a timeout of many minutes, stalls are too far apart to use up a budget or to count as flapping. */
export function keepsStalling(node: Node, nowMs: number): boolean {
  return node.phase.kind !== "done" && (stallsOf(node, nowMs)?.count ?? 0) >= STALLS_IN_A_ROW;
}

/** What the end of its live run makes of the node's streaks. */
export function streaksAfterRun(
  node: Node,
  { nowMs, wallMs }: Moment,
): Pick<Node, "onlyRestedSinceWallMs" | "stalls" | "selfRestarts"> {
  const { phase, rests, lastRun: run } = node;
  const fault: Fault | undefined = phase.kind === "stopping" ? phase.failure?.fault : undefined;
  const since = onlyRestedSince(node, nowMs);
  const stalls = stallsOf(node, nowMs);
  const selfRestarts = recentSelfRestarts(node, nowMs);
  return {
    onlyRestedSinceWallMs: rests?.some(({ by }) => by === "itself") ? (since ?? wallMs) : since,
    stalls:
      fault?.kind === "stalled"
        ? { count: (stalls?.count ?? 0) + 1, run, timeoutMs: fault.timeoutMs }
        : stalls,
    selfRestarts: selfRestarts.length > 0 ? selfRestarts : undefined,
  };
}
