import type { FamilyHead, ProcessHost, ProcessId, Usage } from "../../../lib/os/os.ts";
import { isReusable, type Measured, REUSE, type ReuseRule } from "./core/reuse.ts";

/** A measurement of one family. It stays valid until one of the members uses the CPU. */
export interface FamilyUsage extends Measured {
  readonly members: readonly ProcessId[];
  readonly usage: Usage;
}

/** Measures only the families that have run since they were last measured. */
export class UsageCache {
  readonly #host: ProcessHost;
  readonly #ruleOf: (run: number) => ReuseRule;
  readonly #measurements = new Map<number, FamilyUsage>();

  constructor(host: ProcessHost, ruleOf = (_run: number): ReuseRule => REUSE.limited) {
    this.#host = host;
    this.#ruleOf = ruleOf;
  }

  /** Brings these families up to date, and forgets each run that is not `live`. Returns all that it has, by run. */
  at(
    heads: readonly FamilyHead[],
    live: ReadonlyMap<number, unknown>,
    atMs: number,
  ): ReadonlyMap<number, FamilyUsage> {
    return this.measure(
      heads.filter(({ run }) => !this.isCurrent(run, atMs)),
      live,
      atMs,
    );
  }

  /** As `at`, for families that are known not to be current. */
  measure(
    heads: readonly FamilyHead[],
    live: ReadonlyMap<number, unknown>,
    atMs: number,
  ): ReadonlyMap<number, FamilyUsage> {
    this.#measurements.forEach((_, run) => void (live.has(run) || this.#measurements.delete(run)));
    const before = heads.map(({ run, main }) =>
      this.#activityOf(this.#measurements.get(run)?.members ?? [main]),
    );
    const families = this.#host.families(heads);
    heads.forEach(({ run }, index) => {
      const members = families.get(run) ?? [];
      const usage = this.#host.usage(members);
      const activity = this.#activityOf(members);
      this.#measurements.set(run, { members, usage, atMs, activity, wasIdle: activity === before[index] });
    });
    return this.#measurements;
  }

  isCurrent(run: number, atMs: number): boolean {
    const measurement = this.#measurements.get(run);
    if (!measurement) return false;
    return isReusable(measurement, this.#ruleOf(run), atMs, () => this.#activityOf(measurement.members));
  }

  #activityOf(members: readonly ProcessId[]): number {
    return this.#host.activity?.(members) ?? Number.NaN;
  }
}
