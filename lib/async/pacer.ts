const SLICE_MS = { least: 20, most: 200 } as const;
/** While work waits, a slice lasts this many times as long as the rest of the turn did, so that it gets most of the time. */
const SHARE = 3;

/** Does work at once and in order, but lets the event loop turn whenever a slice of time is used up. */
export class Pacer {
  readonly #waiting: (() => void)[] = [];
  #sliceEndsAtMs: number | undefined;
  #workedUntilMs = 0;

  get isBehind(): boolean {
    return this.#waiting.length > 0;
  }

  do(work: () => void): void {
    this.#waiting.push(work);
    this.#drain();
  }

  #drain(sliceMs: number = SLICE_MS.least): void {
    if (this.#waiting.length === 0) return;
    if (this.#sliceEndsAtMs === undefined) {
      this.#sliceEndsAtMs = performance.now() + sliceMs;
      setImmediate(() => {
        this.#sliceEndsAtMs = undefined;
        const restMs = performance.now() - this.#workedUntilMs;
        this.#drain(Math.min(Math.max(SHARE * restMs, SLICE_MS.least), SLICE_MS.most));
      });
      this.#doNext();
    }
    while (this.#waiting.length > 0 && performance.now() < this.#sliceEndsAtMs) this.#doNext();
  }

  #doNext(): void {
    this.#waiting.shift()?.();
    this.#workedUntilMs = performance.now();
  }
}
