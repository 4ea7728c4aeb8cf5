/** As many processes as a config can describe. */
const MAX_RUNS = 20_000;
/** All that is held fits one gRPC message. */
const MAX_BYTES = 8 * 1024 * 1024;

export interface Beat<Message> {
  readonly run: number;
  readonly message: Message;
  readonly bytes: number;
  /** The end of the silence that it asks for. For a plain beat, when it arrived. */
  readonly busyUntilMs: number;
}

/**
 * The latest beat of each run, from its arrival until the collector is known to have it. A stream
 * confirms nothing, so a beat counts as received at the second probe after it was sent: the first may
 * have crossed it on the way. A busy beat is kept while it lasts, since a new collector must hear of it
 * and its sender cannot repeat it.
 */
export class HeldBeats<Message> {
  /** Oldest first. */
  readonly #beats = new Map<number, Beat<Message>>();
  readonly #unsent = new Set<number>();
  readonly #probed = new Set<number>();
  #bytes = 0;

  get waiting(): number {
    return this.#unsent.size;
  }

  get #isWithinBounds(): boolean {
    return this.#beats.size <= MAX_RUNS && this.#bytes <= MAX_BYTES;
  }

  /** Past the bounds, the runs that have been quiet for longest are forgotten. */
  add(beat: Beat<Message>): void {
    this.#forget(beat.run);
    this.#beats.set(beat.run, beat);
    this.#unsent.add(beat.run);
    this.#bytes += beat.bytes;
    // Finding a map's first key means stepping over all that were deleted before it.
    if (this.#isWithinBounds) return;
    for (const oldest of this.#beats.keys()) {
      this.#forget(oldest);
      if (this.#isWithinBounds) break;
    }
  }

  /** The beats to send now. */
  take(): Beat<Message>[] {
    const beats = [...this.#unsent].flatMap((run) => this.#beats.get(run) ?? []);
    this.#unsent.clear();
    return beats;
  }

  onProbe(nowMs: number): void {
    for (const { run, busyUntilMs } of this.#beats.values()) {
      if (this.#unsent.has(run)) continue;
      if (this.#probed.has(run) && busyUntilMs <= nowMs) this.#forget(run);
      else this.#probed.add(run);
    }
  }

  /** The stream broke, so all that is still held goes out again on the next. */
  onDisconnect(): void {
    this.#probed.clear();
    for (const run of this.#beats.keys()) this.#unsent.add(run);
  }

  #forget(run: number): void {
    this.#bytes -= this.#beats.get(run)?.bytes ?? 0;
    this.#beats.delete(run);
    this.#unsent.delete(run);
    this.#probed.delete(run);
  }
}
