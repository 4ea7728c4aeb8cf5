import { Notifier } from "../../../lib/async/notifier.ts";
import { endingOnTickMs } from "../../../lib/async/ticks.ts";
import { childController, sleep } from "../../../lib/async/wait.ts";
import type { Logger } from "../../../lib/service/log.ts";
import type { Collector } from "../collector.ts";
import { type Recovery, reviewTroubles } from "../core/troubles.ts";
import { quietMsOf } from "../core/undeclared-senders.ts";
import { type Member, type ProcessVerdict, verdictsOn } from "../core/verdicts.ts";
import type { Census, CensusUpdate, Settings } from "./census.ts";
import type { SweepRecord } from "./record.ts";

/** How late a sweep may be before it counts as stalled. */
const SLACK_MS = 3000;

export type SweepListener = (settings: Settings, recoveries: readonly Recovery[]) => void;

/** Runs the sweeps. Those on demand go through the same loop, so that none can hide that it has stalled. */
export class Sweeper {
  readonly record: SweepRecord;
  /** Notified after each sweep. */
  readonly swept = new Notifier();
  /** Of this process's last sweep, ordered by path. Undefined before its first. */
  verdicts: readonly ProcessVerdict[] | undefined;
  /** Those that the last sweep found down because of their silence. */
  silenced: readonly Member[] = [];
  settings: Settings | undefined;
  /** What judging took, without the wait for the supervisor. */
  tookMs = 0;
  readonly #collector: Collector;
  readonly #log: Logger;
  readonly #listeners: SweepListener[] = [];
  readonly #wake = new Notifier();
  readonly #startedAtMs = performance.now();
  /** By path, when an undeclared sender counts as having stopped. */
  readonly #sendingUntilMs = new Map<string, number>();
  #census: Census | undefined;
  /** The members that `verdicts` were given on, if no heartbeat had a part in them. */
  #soleBasis: readonly Member[] | undefined;
  #sweptAtMs: number;
  /** Counts the calls for a sweep, and those that a sweep has met. */
  #calls = 0;
  #met = 0;
  #warned = new Set<string>();

  constructor(collector: Collector, record: SweepRecord, log: Logger) {
    this.#collector = collector;
    this.record = record;
    this.#log = log;
    this.#sweptAtMs = this.#startedAtMs - Math.max(Date.now() - (record.last?.wallMs ?? Date.now()), 0);
  }

  get ageMs(): number {
    return performance.now() - this.#sweptAtMs;
  }

  get isStalled(): boolean {
    return this.ageMs > (this.settings?.intervalMs ?? 0) + SLACK_MS;
  }

  onSweep(listener: SweepListener): void {
    this.#listeners.push(listener);
  }

  /** New settings, which each stream begins with, call for a sweep at once. */
  hear(census: Census, update: CensusUpdate): void {
    census.apply(update);
    if (!update.settings || census.signal.aborted) return;
    this.#census = census;
    this.settings = update.settings;
    this.#call();
  }

  /** Resolves to true after a sweep that began later than this call, or to false if the signal fires first. */
  sweepNow(signal: AbortSignal): Promise<boolean> {
    const call = this.#call();
    return this.swept.until(() => this.#met >= call, signal);
  }

  async run(signal: AbortSignal): Promise<void> {
    while (!signal.aborted) {
      const [census, calls] = [this.#census, this.#calls];
      const nap = childController(signal);
      if (census?.settings && (await census.refresh())) {
        this.#sweep(census, census.settings);
        this.#met = calls;
        this.swept.notify();
        void sleep(endingOnTickMs(census.settings.intervalMs), nap.signal).then(() => nap.abort());
      }
      await this.#wake.until(() => this.#calls > calls, nap.signal);
      nap.abort();
    }
  }

  #call(): number {
    this.#calls += 1;
    this.#wake.notify();
    return this.#calls;
  }

  #sweep({ members, ordered, nextRun }: Census, settings: Settings): void {
    const nowMs = performance.now();
    const { componentsByPath: heard, judge, undeclared: senders } = this.#collector;
    for (const [path, { run }] of heard)
      if (run < nextRun && !members.get(path)?.declaresHeartbeats) heard.delete(path);
    const componentsByPath = this.#collector.maskedComponents();
    const basis = judge.size === 0 && componentsByPath.size === 0 ? ordered : undefined;
    if (!basis || basis !== this.#soleBasis) {
      this.verdicts = ordered.flatMap((member) =>
        verdictsOn(
          member,
          member.live ? judge.statusOf(member.run) : undefined,
          componentsByPath.get(member.path),
        ),
      );
      this.silenced = ordered.filter(({ level }) => level !== "none");
      this.#logWarnings(this.verdicts);
    }
    this.#soleBasis = basis;

    const undeclared = senders.sweep(members, nextRun, settings.intervalMs, nowMs);
    for (const { path, untilMs } of undeclared) this.#sendingUntilMs.set(path, untilMs);
    // A sender that the last collector knew of gets the time to be heard by this one.
    const unheardUntilMs = this.#startedAtMs + quietMsOf(settings.intervalMs);
    const mayBeSending = (path: string): boolean =>
      nowMs <= (this.#sendingUntilMs.get(path) ?? unheardUntilMs);
    const { unownedPaths } = settings;
    const findings = { members, componentsByPath, undeclared, unownedPaths, mayBeSending };
    const { troubles, recoveries } = reviewTroubles(this.record.troubles, findings);
    for (const { path, kind } of recoveries)
      if (kind === "undeclared_sender") this.#sendingUntilMs.delete(path);

    this.record.add(Date.now(), troubles);
    this.#sweptAtMs = performance.now();
    this.tookMs = this.#sweptAtMs - nowMs;
    for (const listener of this.#listeners) listener(settings, recoveries);
  }

  /** The later levels restart the child, so the journal has those. */
  #logWarnings(verdicts: readonly ProcessVerdict[]): void {
    const warned = verdicts.filter(({ level }) => level === "warning");
    for (const { path, reason } of warned) if (!this.#warned.has(path)) this.#log.warn({ path }, reason);
    this.#warned = new Set(warned.map(({ path }) => path));
  }
}
