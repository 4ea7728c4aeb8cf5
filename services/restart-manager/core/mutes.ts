// Decides what a mute covers, and when it ends.
import { isWithin } from "../../../lib/tree-path.ts";

export const SHORTEST_MUTE_MS = 1000;
export const LONGEST_MUTE_MS = 30 * 86_400_000;
/** A clock that is corrected by less than this ends no mute early. */
const CLOCK_SLACK_MS = 60_000;

/** Times are wall-clock milliseconds. */
export interface Mute {
  readonly path: string;
  readonly startMs: number;
  readonly endMs: number;
  readonly note: string;
}

/** It also ends if the clock is set back to before its start, which could otherwise make it last for years. */
export function hasEnded({ startMs, endMs }: Mute, wallMs: number): boolean {
  return wallMs >= endMs || wallMs < startMs - CLOCK_SLACK_MS;
}

/** Of the mutes that cover the path, the one that ends last. */
export function muteOf(path: string, mutes: readonly Mute[]): Mute | undefined {
  return mutes.filter((mute) => isWithin(path, mute.path)).sort((a, b) => b.endMs - a.endMs)[0];
}

/** The mutes that cover the path, or a part of its subtree. */
export function mutesAround(path: string, mutes: readonly Mute[]): Mute[] {
  return mutes.filter((mute) => isWithin(path, mute.path) || isWithin(mute.path, path));
}
