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
    for (const run of this.#measurements.keys()) if (!live.has(run)) this.#measurements.delete(run);
    const changed = heads.filter(({ run }) => !this.#isCurrent(run, atMs));
    const families = this.#host.families(changed);
    for (const { run } of changed) this.#measure(run, families.get(run) ?? [], atMs);
    return this.#measurements;
  }

  #isCurrent(run: number, atMs: number): boolean {
    const measurement = this.#measurements.get(run);
    if (!measurement) return false;
    const activity = (): number => this.#host.activity?.(measurement.members) ?? Number.NaN;
    return isReusable(measurement, this.#ruleOf(run), atMs, activity);
  }

  #measure(run: number, members: readonly ProcessId[], atMs: number): void {
    const usage = this.#host.usage(members);
    const activity = this.#host.activity?.(members) ?? Number.NaN;
    this.#measurements.set(run, {
      members,
      usage,
      atMs,
      activity,
      wasIdle: activity === this.#measurements.get(run)?.activity,
    });
  }
}
