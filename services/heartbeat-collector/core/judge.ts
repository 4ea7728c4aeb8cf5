// Decides who is silent. Time is an argument, and nothing here does I/O.
import { keepNewest } from "../../../lib/bounded.ts";

/** How often the supervisor and the gateway are asked to show that they are passing things on. */
export const PROBE_INTERVAL_MS = 200;
/** A longer gap between two answers is an outage: theirs, ours or the machine's. */
const LONGEST_NORMAL_GAP_MS = PROBE_INTERVAL_MS + 150;
/** After an outage this long, everyone gets a whole fresh timeout. A shorter one is only not counted. */
const FRESH_AFTER_MS = 1000;
/** Later outages in the same silence earn only this many times their length, or a stall now and then would hide a hang. */
const REPEATED_OUTAGE_FACTOR = 10;
/** How long outages may put off a verdict before the run counts as overdue. */
const OVERDUE_AFTER_MS = 5000;
/** Beats from runs that the supervisor has yet to name. */
const MAX_EARLY_BEATS = 20_000;
const LATE_INTERVALS = 1.5;

export type PeerName = "supervisor" | "gateway";
export type Level = "none" | "info" | "warning" | "critical";

export interface Watch {
  readonly path: string;
  readonly run: number;
  readonly intervalMs: number;
  readonly firstTimeoutMs: number | null;
  readonly timeoutMs: number | null;
  /** Whether its verdict carries its counts of tasks. */
  readonly countsTasks?: boolean;
}

export interface TaskCounts {
  readonly active: number;
  readonly completed: number;
}

export interface Beat {
  readonly busyMs: number;
  readonly tasks?: TaskCounts;
  readonly unwell: boolean;
}

export interface Verdict {
  readonly run: number;
  readonly level: Level;
  readonly heard: boolean;
  /** Its next heartbeat, or its first, is clearly late. */
  readonly late: boolean;
  /** It has not been heard for well over its timeout, and outages keep that from being judged. */
  readonly overdue: boolean;
  /** It has been neither heard nor judged since an outage that made some run overdue. */
  readonly unconfirmed: boolean;
  readonly allowedMs: number | null;
  readonly tasks?: TaskCounts;
}

/** How a watched run's heartbeats are doing. */
export interface HeartbeatStatus {
  readonly watch: Watch;
  readonly level: Level;
  /** Its last heartbeat said that it is degraded or critical. */
  readonly unwell: boolean;
  readonly overdue: boolean;
}

interface WatchedRun {
  watch: Watch;
  beat: Beat | null;
  beatAtMs: number;
  /** When its present silence began to count. */
  sinceMs: number;
  /** The same, had no outage been excused but the first long one. */
  unexcusedSinceMs: number;
  /** Whether its present silence has had that one. */
  hadOutage: boolean;
  level: Level;
  late: boolean;
  overdue: boolean;
  unconfirmed: boolean;
}

interface ProbedPeer {
  answeredAtMs: number;
  /** Whatever reached this peer before then has reached us. */
  provenToMs: number;
}

/**
 * Silence is declared only for time in which both peers answered probes, so our own outage is never a
 * child's fault. It keeps its table in place, since a copy for each heartbeat would cost too much.
 */
export class Judge {
  readonly #runs = new Map<number, WatchedRun>();
  readonly #early = new Map<number, Beat>();
  readonly #changed = new Set<number>();
  readonly #peers: Record<PeerName, ProbedPeer> = {
    supervisor: { answeredAtMs: Number.NEGATIVE_INFINITY, provenToMs: Number.NEGATIVE_INFINITY },
    gateway: { answeredAtMs: Number.NEGATIVE_INFINITY, provenToMs: Number.NEGATIVE_INFINITY },
  };

  get size(): number {
    return this.#runs.size;
  }

  /** With `complete`, every other run is forgotten, and the verdicts on these are given again. */
  watch(watches: readonly Watch[], complete: boolean, nowMs: number): void {
    if (complete) {
      this.#endOutage();
      const named = new Set(watches.map(({ run }) => run));
      this.forget([...this.#runs.keys()].filter((run) => !named.has(run)));
    }
    for (const watch of watches) {
      const { run } = watch;
      const watched = this.#runs.get(run) ?? {
        watch,
        beat: null,
        beatAtMs: nowMs,
        sinceMs: nowMs,
        unexcusedSinceMs: nowMs,
        hadOutage: false,
        level: "none",
        late: false,
        overdue: false,
        unconfirmed: false,
      };
      // A verdict that was reached before an outage is not replayed after it.
      const wasCritical = watched.level === "critical";
      if (wasCritical) watched.level = watched.beat ? "warning" : "none";
      watched.watch = watch;
      if (complete && !wasCritical && this.has(run)) this.#excuse(watched, Number.POSITIVE_INFINITY, nowMs);
      else this.#beginSilence(watched, nowMs);
      this.#runs.set(run, watched);
      if (complete || watch.countsTasks) this.#changed.add(run);
      const early = this.#early.get(run);
      this.#early.delete(run);
      if (early) this.beat(run, early, nowMs);
    }
  }

  forget(runs: readonly number[]): void {
    for (const run of runs) {
      this.#runs.delete(run);
      this.#changed.delete(run);
    }
  }

  beat(run: number, beat: Beat, nowMs: number): void {
    const watched = this.#runs.get(run);
    if (!watched) {
      this.#early.delete(run);
      this.#early.set(run, beat);
      keepNewest(this.#early, MAX_EARLY_BEATS);
      return;
    }
    const before = watched.beat?.tasks;
    const tasks = countsAfter(before, beat.tasks);
    if (watched.watch.countsTasks && tasks !== before) this.#changed.add(run);
    // Most beats say what the last one did, and a new object for each would end up in V8's old heap.
    const { busyMs, unwell } = beat;
    if (watched.beat?.busyMs !== busyMs || watched.beat.unwell !== unwell || tasks !== before)
      watched.beat = { busyMs, unwell, tasks };
    watched.beatAtMs = nowMs;
    this.#beginSilence(watched, nowMs);
    this.#setUnconfirmed(watched, false);
    this.#setLate(watched, false);
    this.#setLevel(watched, beat.unwell ? "warning" : "info");
  }

  /** A peer has answered a probe that was sent at `sentAtMs`. Its latency explains `lagMs` of the wait. */
  answered(name: PeerName, sentAtMs: number, nowMs: number, lagMs = 0): void {
    const peer = this.#peers[name];
    const gapMs = nowMs - peer.answeredAtMs - lagMs;
    peer.answeredAtMs = nowMs;
    peer.provenToMs = Math.max(peer.provenToMs, sentAtMs);
    const provenToMs = Math.min(this.#peers.supervisor.provenToMs, this.#peers.gateway.provenToMs);
    if (gapMs >= FRESH_AFTER_MS) this.#endOutage();
    for (const watched of this.#runs.values()) {
      if (gapMs > LONGEST_NORMAL_GAP_MS) this.#excuse(watched, gapMs, nowMs);
      const silentMs = provenToMs - watched.sinceMs;
      if (silentMs > lateMsOf(watched)) this.#setLate(watched, true);
      if (silentMs > (allowedMsOf(watched) ?? Number.POSITIVE_INFINITY)) this.#setLevel(watched, "critical");
      else if (watched.level === "info" && watched.late) this.#setLevel(watched, "warning");
    }
  }

  /** Finds the runs that are overdue. It needs no answer from a peer, since the lack of answers is one cause. */
  review(nowMs: number): void {
    for (const watched of this.#runs.values()) {
      const dueAtMs = watched.unexcusedSinceMs + (allowedMsOf(watched) ?? Number.POSITIVE_INFINITY);
      this.#setOverdue(watched, watched.level !== "critical" && nowMs - dueAtMs > OVERDUE_AFTER_MS);
    }
  }

  /** A peer's stream has broken, so its next answer ends an outage however soon it comes. */
  lost(name: PeerName): void {
    this.#peers[name].answeredAtMs = Number.NEGATIVE_INFINITY;
  }

  /** The present verdict on each run whose verdict has changed since the last call. */
  takeVerdicts(): Verdict[] {
    const verdicts = [...this.#changed].flatMap((run) => {
      const watched = this.#runs.get(run);
      if (!watched) return [];
      const { level, late, overdue, beat } = watched;
      const tasks = watched.watch.countsTasks ? beat?.tasks : undefined;
      const allowedMs = allowedMsOf(watched);
      const unconfirmed = watched.unconfirmed && level !== "critical" && allowedMs !== null;
      return [{ run, level, late, overdue, unconfirmed, heard: beat !== null, allowedMs, tasks }];
    });
    this.#changed.clear();
    return verdicts;
  }

  list(): { readonly watch: Watch; readonly level: Level; readonly beatAtMs: number | null }[] {
    return [...this.#runs.values()].map(({ watch, level, beat, beatAtMs }) => ({
      watch,
      level,
      beatAtMs: beat && beatAtMs,
    }));
  }

  statusOf(run: number): HeartbeatStatus | undefined {
    const watched = this.#runs.get(run);
    if (!watched) return undefined;
    const { watch, level, beat, overdue } = watched;
    return { watch, level, unwell: beat?.unwell ?? false, overdue };
  }

  /** Whether there are runs to watch, and a peer has not answered a probe lately. */
  isCutOff(nowMs: number): boolean {
    const peers = Object.values(this.#peers);
    return this.size > 0 && peers.some(({ answeredAtMs }) => nowMs - answeredAtMs > FRESH_AFTER_MS);
  }

  get hasOverdue(): boolean {
    return [...this.#runs.values()].some(({ overdue }) => overdue);
  }

  has(run: number): boolean {
    return this.#runs.has(run);
  }

  #beginSilence(watched: WatchedRun, nowMs: number): void {
    watched.sinceMs = nowMs;
    watched.unexcusedSinceMs = nowMs;
    watched.hadOutage = false;
    this.#setOverdue(watched, false);
  }

  /** A fresh timeout ends a run's being overdue, but is no sign that it, or any other, is alive. */
  #endOutage(): void {
    if (this.hasOverdue) for (const watched of this.#runs.values()) this.#setUnconfirmed(watched, true);
  }

  #excuse(watched: WatchedRun, outageMs: number, nowMs: number): void {
    const isLong = outageMs >= FRESH_AFTER_MS;
    // One that short outages have made overdue stays so, or its incident would resolve with nothing heard.
    const wasPutOff = watched.sinceMs - watched.unexcusedSinceMs > OVERDUE_AFTER_MS;
    if (isLong && !watched.hadOutage && wasPutOff) watched.sinceMs = nowMs;
    else if (isLong && !watched.hadOutage) this.#beginSilence(watched, nowMs);
    else
      watched.sinceMs = Math.min(watched.sinceMs + outageMs * (isLong ? REPEATED_OUTAGE_FACTOR : 1), nowMs);
    watched.hadOutage ||= isLong;
  }

  #setOverdue(watched: WatchedRun, overdue: boolean): void {
    if (overdue !== watched.overdue) this.#changed.add(watched.watch.run);
    watched.overdue = overdue;
  }

  #setUnconfirmed(watched: WatchedRun, unconfirmed: boolean): void {
    if (unconfirmed !== watched.unconfirmed) this.#changed.add(watched.watch.run);
    watched.unconfirmed = unconfirmed;
  }

  #setLate(watched: WatchedRun, late: boolean): void {
    if (late !== watched.late) this.#changed.add(watched.watch.run);
    watched.late = late;
  }

  #setLevel(watched: WatchedRun, level: Level): void {
    if (level !== watched.level) this.#changed.add(watched.watch.run);
    watched.level = level;
  }
}

/** The same object unless they have changed. A bare ping has no counts, and reads as two zeros. */
function countsAfter(before: TaskCounts | undefined, told: TaskCounts | undefined): TaskCounts | undefined {
  if (!before || !told) return told ?? before;
  const isBare = told.active === 0 && told.completed === 0 && before.completed > 0;
  return isBare || (told.active === before.active && told.completed === before.completed) ? before : told;
}

function allowedMsOf({ watch, beat }: WatchedRun): number | null {
  if (!beat) return watch.firstTimeoutMs;
  return watch.timeoutMs === null ? null : Math.max(watch.timeoutMs, beat.busyMs);
}

function lateMsOf({ watch, beat }: WatchedRun): number {
  if (!beat) return (watch.firstTimeoutMs ?? Number.POSITIVE_INFINITY) / 2;
  if (watch.timeoutMs === null) return Number.POSITIVE_INFINITY;
  // Half the timeout, when that is sooner; but a beat that is on time is never late.
  const lateMs = Math.min(
    LATE_INTERVALS * watch.intervalMs,
    Math.max(watch.timeoutMs / 2, 1.1 * watch.intervalMs),
  );
  return Math.max(lateMs, beat.busyMs);
}
