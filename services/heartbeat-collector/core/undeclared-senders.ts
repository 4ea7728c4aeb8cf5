// Senders of heartbeats that nobody judges. Time is an argument, and nothing here does I/O.

import { keepNewest } from "../../../lib/bounded.ts";
import type { Member } from "./verdicts.ts";

const MAX_SENDERS = 20_000;
/** A sender has stopped once it has been quiet for this many sweeps, and for this many of its own pauses. */
const QUIET_SWEEPS = 12;
const QUIET_PAUSES = 3;
/** It is remembered beyond that, so that a slow sender's pace can be learned. */
const REMEMBERED_MS = 86_400_000;
/** One heartbeat of a run that has ended may only have been on its way. */
const BEATS_AFTER_END = 2;

interface Sender {
  readonly path: string;
  lastAtMs: number;
  pauseMs: number;
  /** Its heartbeats since a sweep found its run to have ended. Null before that. */
  beatsAfterEnd: number | null;
}

export interface UndeclaredSender {
  readonly path: string;
  readonly run: number;
  /** Whether the run has ended, or else lives with no `heartbeat` in its config. */
  readonly ended: boolean;
  /** When it counts as having stopped, unless it is heard again. */
  readonly untilMs: number;
}

export function quietMsOf(sweepIntervalMs: number, pauseMs = 0): number {
  return Math.max(QUIET_SWEEPS * sweepIntervalMs, QUIET_PAUSES * pauseMs);
}

export class UndeclaredSenders {
  /** By run, the one that was heard longest ago first. */
  readonly #senders = new Map<number, Sender>();

  /** A heartbeat from a run that is not watched, or not yet. */
  heard(path: string, run: number, nowMs: number): void {
    // A job's run and a pool's worker may ping, and have no `heartbeat` key to declare it with.
    if (/^(jobs|pools)\//.test(path)) return;
    const sender = this.#senders.get(run) ?? { path, lastAtMs: nowMs, pauseMs: 0, beatsAfterEnd: null };
    sender.pauseMs = Math.max(sender.pauseMs, nowMs - sender.lastAtMs);
    sender.lastAtMs = nowMs;
    if (sender.beatsAfterEnd !== null) sender.beatsAfterEnd += 1;
    this.#senders.delete(run);
    this.#senders.set(run, sender);
    keepNewest(this.#senders, MAX_SENDERS);
  }

  /** Those that are sending now. The members know nothing of `nextRun` and later runs. */
  sweep(
    members: ReadonlyMap<string, Member>,
    nextRun: number,
    intervalMs: number,
    nowMs: number,
  ): UndeclaredSender[] {
    const undeclared: UndeclaredSender[] = [];
    for (const [run, sender] of this.#senders) {
      if (run >= nextRun) continue;
      const { path, lastAtMs, pauseMs } = sender;
      const member = members.get(path);
      if (member?.otherRun === run) continue;
      const ended = !member?.live || member.run !== run;
      const untilMs = lastAtMs + quietMsOf(intervalMs, pauseMs);
      if ((!ended && member.declaresHeartbeats) || nowMs > untilMs + REMEMBERED_MS) this.#senders.delete(run);
      else if (ended && (sender.beatsAfterEnd ?? 0) < BEATS_AFTER_END) sender.beatsAfterEnd ??= 0;
      else if (nowMs <= untilMs) undeclared.push({ path, run, ended, untilMs });
    }
    return undeclared;
  }
}
