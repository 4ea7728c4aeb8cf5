// Decides from a run's samples whether it is over a limit. It reads no clock and does no I/O.

import { type Caps, type Enforcement, RESOURCES, type Resource } from "../../../../lib/os/confinement.ts";
import type { Breach, BreachResponse } from "../../state/core/entry.ts";

/** A family that is throttled uses a little less than its limit. */
const HELD_SHARE = 0.9;
/** A breach that comes back within this time is still the same one. */
const SAME_BREACH_MS = 10_000;
const POINTS_PER_WINDOW = 20;
const DROPS_REMEMBERED = 16;

export interface Rules {
  readonly caps: Caps;
  readonly onLimit: "warn" | "restart" | "enforce";
  readonly cpuWindowMs: number;
}

export type Means = Readonly<Record<Resource, Pick<Enforcement, "by">>>;

export interface Sample {
  readonly atMs: number;
  /**
   * The family's total CPU time. It drops when a process ends or is missed, and jumps back when its parent reaps it
   * or it is found again.
   */
  readonly cpuMs: number;
  readonly memory: number;
  readonly handles: number;
  readonly processes: number;
}

export interface Finding {
  readonly breach: Breach;
  readonly isNew: boolean;
}

function responseTo(
  resource: Resource,
  used: number,
  limit: number,
  rules: Rules,
  means: Means,
): BreachResponse | undefined {
  const { by } = means[resource];
  if (by === "none") return undefined;
  if (rules.onLimit !== "enforce") return used > limit ? rules.onLimit : undefined;
  if (resource === "cpu") {
    if (by === "sampling") return used > limit ? "warn" : undefined;
    return used >= limit * HELD_SHARE ? "hold" : undefined;
  }
  if (used > limit) return "kill";
  return resource === "handles" && by === "system" && used === limit ? "hold" : undefined;
}

export class Judge {
  /** The last sample's amounts. CPU is the mean over the window, or as much of it as has passed. */
  used: Caps = {};
  /** The CPU use between the last two samples. */
  recent = { cpuMs: 0, spanMs: 0 };
  #last: Sample | undefined;
  #totalCpuMs = 0;
  /** The latest amounts by which the family's CPU time fell, and that have not come back. */
  #dropsMs: number[] = [];
  #cpuPoints: { readonly atMs: number; readonly cpuMs: number }[] = [];
  readonly #suspects = new Set<Resource>();
  readonly #latest = new Map<Resource, { readonly breach: Breach; readonly atMs: number }>();

  /** Whether a limit was exceeded in one sample only, so that the next sample should come soon to confirm it. */
  get isSuspicious(): boolean {
    return [...this.#suspects].some((resource) => this.#latest.get(resource)?.atMs !== this.#last?.atMs);
  }

  /** The breaches that the last sample showed. */
  get breaches(): Breach[] {
    return [...this.#latest.values()].flatMap(({ breach, atMs }) =>
      atMs === this.#last?.atMs ? breach : [],
    );
  }

  /** An amount counts only if two samples in a row show it: for a moment, a fork doubles much of a family. */
  observe(sample: Sample, rules: Rules | undefined, means: Means): Finding[] {
    const { memory, handles, processes, atMs } = sample;
    const cpu = this.#meanCpu(sample, rules?.cpuWindowMs ?? 0);
    this.used = { memory, handles, processes, cpu: cpu.percent };
    return RESOURCES.flatMap((resource) => {
      const [limit, measured = 0] = [rules?.caps[resource], this.used[resource]];
      const known = rules && limit !== undefined && (resource !== "cpu" || cpu.isWhole);
      const response = known && responseTo(resource, measured, limit, rules, means);
      const confirmed = this.#suspects.has(resource);
      if (response) this.#suspects.add(resource);
      else this.#suspects.delete(resource);
      return response && confirmed
        ? this.note({ resource, scope: "run", limit, measured, response }, atMs)
        : [];
    });
  }

  /** Takes in a breach, however it was found. */
  note(breach: Breach, atMs: number): Finding {
    const before = this.#latest.get(breach.resource);
    this.#latest.set(breach.resource, { breach, atMs });
    const isSame = before?.breach.response === breach.response && atMs - before.atMs <= SAME_BREACH_MS;
    return { breach, isNew: !isSame };
  }

  /** The CPU use so far was under other rules, and says nothing about the new ones. */
  forgetCpu(): void {
    this.#cpuPoints = [];
  }

  /**
   * The CPU time that is really new. A rise that undoes an earlier drop is left out, since that time has been counted
   * already.
   */
  #newCpuMs(changeMs: number): number {
    if (changeMs < 0) this.#dropsMs = [...this.#dropsMs, -changeMs].slice(-DROPS_REMEMBERED);
    let newMs = Math.max(changeMs, 0);
    for (const dropMs of this.#dropsMs.toSorted((a, b) => b - a)) {
      if (dropMs > newMs) continue;
      newMs -= dropMs;
      this.#dropsMs.splice(this.#dropsMs.indexOf(dropMs), 1);
    }
    return newMs;
  }

  #meanCpu(sample: Sample, windowMs: number): { percent: number; isWhole: boolean } {
    const { atMs } = sample;
    const last = this.#last ?? sample;
    this.#last = sample;
    this.recent = { cpuMs: this.#newCpuMs(sample.cpuMs - last.cpuMs), spanMs: atMs - last.atMs };
    this.#totalCpuMs += this.recent.cpuMs;
    const points = this.#cpuPoints;
    const point = { atMs, cpuMs: this.#totalCpuMs };
    if (atMs - (points.at(-1)?.atMs ?? Number.NEGATIVE_INFINITY) >= windowMs / POINTS_PER_WINDOW)
      points.push(point);
    while (points[1] && atMs - points[1].atMs >= windowMs) points.shift();
    const [first = point] = points;
    const spanMs = atMs - first.atMs;
    return {
      percent: spanMs > 0 ? (100 * (point.cpuMs - first.cpuMs)) / spanMs : 0,
      isWhole: spanMs >= windowMs,
    };
  }
}
