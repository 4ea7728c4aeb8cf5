import type { FamilyHead, ProcessHost, ProcessId, Usage } from "../../../lib/os/os.ts";

/** Even a family that has not run can lose memory to swap. */
const LONGEST_REUSE_MS = 120_000;

/** A measurement of one family. It stays valid until one of the members uses the CPU. */
export interface FamilyUsage {
  readonly members: readonly ProcessId[];
  readonly activity: number;
  /** No member had used the CPU since the previous measurement, so none can have forked during this one. */
  readonly wasIdle: boolean;
  readonly usage: Usage;
  readonly atMs: number;
}

/** Measures only the families that have run since they were last measured. */
export class UsageCache {
  readonly #host: ProcessHost;
  readonly #measurements = new Map<number, FamilyUsage>();

  constructor(host: ProcessHost) {
    this.#host = host;
  }

  /** Brings these families up to date, and forgets each run that is not `live`. Returns all that it has, by run. */
  at(
    heads: readonly FamilyHead[],
    live: ReadonlyMap<number, unknown>,
    atMs: number,
  ): ReadonlyMap<number, FamilyUsage> {
    for (const run of this.#measurements.keys()) if (!live.has(run)) this.#measurements.delete(run);
    const changed = heads.filter(({ run }) => !this.#isCurrent(this.#measurements.get(run), atMs));
    const families = this.#host.families(changed);
    for (const { run } of changed) this.#measure(run, families.get(run) ?? [], atMs);
    return this.#measurements;
  }

  #isCurrent(measurement: FamilyUsage | undefined, atMs: number): boolean {
    if (!measurement?.wasIdle || atMs - measurement.atMs >= LONGEST_REUSE_MS) return false;
    return measurement.activity === this.#host.activity?.(measurement.members);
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
