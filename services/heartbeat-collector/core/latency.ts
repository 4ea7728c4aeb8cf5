import { PROBE_INTERVAL_MS } from "./judge.ts";

const REMEMBERED_TRIPS = 9;
/** A connection that is slower than this may be losing packets, and then a child's heartbeats stall too. */
export const LONGEST_TRIP_MS = 800;

/** The round-trip time to a peer on another host. It goes by the median, so that an outage is not taken for latency. */
export class Latency {
  readonly #tripsMs: number[] = Array(REMEMBERED_TRIPS).fill(0);

  /** A probe was answered after this long. */
  note(tripMs: number): void {
    this.#tripsMs.shift();
    this.#tripsMs.push(tripMs);
  }

  get usualMs(): number {
    return this.#tripsMs.toSorted((a, b) => a - b)[(REMEMBERED_TRIPS - 1) / 2] ?? 0;
  }

  /** What it adds to each gap between answers, since only one probe is out at a time. */
  get lagMs(): number {
    return Math.max(Math.min(this.usualMs, LONGEST_TRIP_MS) - PROBE_INTERVAL_MS, 0);
  }
}
