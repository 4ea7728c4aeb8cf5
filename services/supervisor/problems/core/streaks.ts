// The problems of a child that is never down for a failure, and yet does no work.
import { formatDuration } from "../../../../lib/config/units.ts";
import type { Node } from "../../tree/model.ts";
import {
  isInRestartLoop,
  keepsStalling,
  LONG_REST_MS,
  onlyRestedSince,
  recentSelfRestarts,
  SELF_RESTARTS,
  WORKED_MS,
} from "../../tree/streaks.ts";
import type { Problem } from "./problem.ts";

const HOUR_MS = 3_600_000;

export const STREAK_KINDS = ["long_rest", "stalling", "restart_loop"] as const;

export type StreakKind = (typeof STREAK_KINDS)[number];

export function isStreakKind(kind: string): kind is StreakKind {
  return STREAK_KINDS.some((each) => each === kind);
}

export function hasStreak({ onlyRestedSinceWallMs, selfRestarts, stalls }: Node): boolean {
  return onlyRestedSinceWallMs !== undefined || selfRestarts !== undefined || stalls !== undefined;
}

/** Each has lasted long enough for an incident by the time that it is a problem at all. */
export function streakProblems(node: Node, nowMs: number, wallMs: number): Problem[] {
  if (!hasStreak(node)) return [];
  const { path } = node.spec;
  const restedMs = wallMs - (onlyRestedSince(node, nowMs) ?? wallMs);
  const restarts = recentSelfRestarts(node, nowMs).length;
  const texts: Record<StreakKind, string | false> = {
    long_rest:
      restedMs >= LONG_REST_MS &&
      `has done nothing but rest for ${formatDuration(Math.floor(restedMs / HOUR_MS) * HOUR_MS)}: no run has lasted ${formatDuration(WORKED_MS)}`,
    stalling:
      keepsStalling(node, nowMs) &&
      `keeps stalling: ${node.stalls?.count} runs in a row have made little or no progress`,
    restart_loop:
      isInRestartLoop(node, nowMs) &&
      `has restarted itself ${restarts}${restarts === SELF_RESTARTS.kept ? " or more" : ""} times within ${formatDuration(SELF_RESTARTS.windowMs)} of running, so its restarts are being slowed`,
  };
  return STREAK_KINDS.flatMap((kind) =>
    texts[kind] ? { path, kind, text: `${path} ${texts[kind]}`, needsIncident: true } : [],
  );
}

/** Why the streak is over, or undefined while it lasts. */
export function endOfStreak(kind: StreakKind, node: Node, nowMs: number): string | undefined {
  if (kind === "long_rest")
    return onlyRestedSince(node, nowMs) === undefined ? "it is no longer only resting" : undefined;
  if (kind === "stalling") return keepsStalling(node, nowMs) ? undefined : "it is no longer stalling";
  return isInRestartLoop(node, nowMs) ? undefined : "it is no longer restarting itself in a loop";
}
