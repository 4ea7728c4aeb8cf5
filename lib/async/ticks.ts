// Periodic work falls on whole seconds of the machine's monotonic clock, which all processes share. An idle machine is
// then woken once for all of it, and not once for each timer.

export const SECOND_MS = 1000;
/** A timer may fire a little early, which must not make its tick come twice. */
const EARLY_MS = 20;
/** What is done less often than every second is done at multiples of this, so that it shares a wake-up too. */
export const SLOW_TICK_MS = 5000;

function machineMs(): number {
  const [seconds, nanoseconds] = process.hrtime();
  return seconds * 1000 + Math.floor(nanoseconds / 1e6);
}

/** The time until the next multiple of the period. */
export function untilTickMs(periodMs: number, nowMs = machineMs()): number {
  return periodMs - ((nowMs + EARLY_MS) % periodMs) + EARLY_MS;
}

/** Changes a long delay by at most half a second, so that it ends on a whole second. */
export function endingOnSecondMs(delayMs: number, nowMs = machineMs()): number {
  if (delayMs < SLOW_TICK_MS) return delayMs;
  return Math.round((nowMs + delayMs) / SECOND_MS) * SECOND_MS - nowMs;
}

/** Shortens a delay of whole slow ticks, so that it ends on one. Any other delay is kept as it is. */
export function endingOnTickMs(delayMs: number, nowMs = machineMs()): number {
  return delayMs % SLOW_TICK_MS === 0 ? delayMs - SLOW_TICK_MS + untilTickMs(SLOW_TICK_MS, nowMs) : delayMs;
}

/** Whether a tick also stands for a multiple of the longer period: its own, or one that was missed since the last tick. */
export type IsDue = (periodMs: number) => boolean;

/** Calls `work` at each multiple of a period, which may change. */
export class Ticks {
  readonly #work: (isDue: IsDue) => void;
  readonly #keepsAlive: boolean;
  #periodMs: number;
  #lastMs = machineMs() + EARLY_MS;
  #dueMs = Number.POSITIVE_INFINITY;
  #timer: NodeJS.Timeout | undefined;

  constructor(periodMs: number, work: (isDue: IsDue) => void, { keepsAlive = true } = {}) {
    this.#periodMs = periodMs;
    this.#work = work;
    this.#keepsAlive = keepsAlive;
    this.#arm(machineMs());
  }

  /** Returns the time until the next tick, which is at the new period's next multiple, unless one is due already. */
  setPeriod(periodMs: number): number {
    const nowMs = machineMs();
    this.#periodMs = periodMs;
    return nowMs >= this.#dueMs ? 0 : this.#arm(nowMs);
  }

  stop(): void {
    clearTimeout(this.#timer);
  }

  #arm(nowMs: number): number {
    const periodMs = this.#periodMs;
    this.#dueMs = (Math.floor(Math.max(this.#lastMs, nowMs) / periodMs) + 1) * periodMs;
    const delayMs = this.#dueMs - nowMs;
    clearTimeout(this.#timer);
    this.#timer = setTimeout(() => this.#fire(), delayMs);
    if (!this.#keepsAlive) this.#timer.unref();
    return delayMs;
  }

  #fire(): void {
    const nowMs = machineMs();
    const [fromMs, toMs] = [this.#lastMs, nowMs + EARLY_MS];
    this.#lastMs = toMs;
    this.#arm(nowMs);
    this.#work((longerMs) => Math.floor(fromMs / longerMs) < Math.floor(toMs / longerMs));
  }
}

/** Calls `work` at each multiple of the period, and returns what stops that. */
export function everyTick(...args: ConstructorParameters<typeof Ticks>): () => void {
  const ticks = new Ticks(...args);
  return () => ticks.stop();
}
