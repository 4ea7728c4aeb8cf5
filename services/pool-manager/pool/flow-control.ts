import { type Ending, retriableFailure } from "../core/attempts.ts";
import { Breaker } from "../core/breaker.ts";
import type { LeasedAttempt } from "../core/leases.ts";
import type { Settings } from "../core/settings.ts";
import { Throttle } from "../core/throttle.ts";
import type { Allowance } from "../store/store.ts";
import type { PoolContext } from "./ports.ts";

/** A rate is shown as reached for this long after it last held a task back, so that the showing does not flicker. */
const RATE_SHOWN_MS = 2000;

/** What holds one pool's tasks back: its breaker, the throttle that rate limits bring about, and its `rate`. */
export class FlowControl {
  readonly breaker = new Breaker();
  readonly #throttle = new Throttle();
  readonly #pool: string;
  readonly #records: PoolContext["records"];
  #rateReachedAtMs = Number.NEGATIVE_INFINITY;

  constructor(pool: string, records: PoolContext["records"], nowMs: number) {
    this.#pool = pool;
    this.#records = records;
    const { breaker } = records.get(pool);
    if (breaker) this.breaker.restore(nowMs - Math.max(Date.now() - breaker.openedAtMs, 0), breaker.error);
  }

  status(nowMs: number) {
    return {
      openBreaker: this.#records.get(this.#pool).breaker,
      throttled: this.#throttle.isActive(nowMs),
      lastingRefusal: this.#throttle.lastingRefusal,
      rateReached: nowMs - this.#rateReachedAtMs < RATE_SHOWN_MS,
    };
  }

  /** Whether anything may hold a task back. Leases are then not sent ahead, since those start unchecked. */
  isLimiting({ rate }: Settings, nowMs: number): boolean {
    return rate !== undefined || this.breaker.open !== undefined || this.#throttle.isActive(nowMs);
  }

  succeeded(): void {
    this.#throttle.succeeded();
    this.closeBreaker();
  }

  closeBreaker(): void {
    const wasOpen = this.breaker.open;
    this.breaker.close();
    if (wasOpen) this.#recordBreaker(undefined);
  }

  /** Takes in an attempt that did not succeed. `stillRunning` counts the pool's others. */
  observe(
    leased: LeasedAttempt,
    ending: Ending,
    stillRunning: number,
    settings: Settings,
    nowMs: number,
  ): void {
    if (ending.kind === "postponed" && ending.rateLimited) {
      const isRepeat = leased.postponedAtMs !== undefined;
      this.#throttle.limited(
        { afterMs: ending.afterMs, isRepeat, stillRunning, error: ending.failure.message },
        nowMs,
      );
    }
    const failure = retriableFailure(ending);
    if (!failure) return;
    this.breaker.failed(leased.taskId, failure.message, settings.breakerFailures, nowMs);
    if (this.breaker.open) this.#recordBreaker(failure.message);
  }

  /** How many of the queued tasks may start now, and when to ask again if that is not all. */
  admit(queued: number, running: number, ofRate: Allowance | undefined, nowMs: number): Allowance {
    const limits: Allowance[] = [
      { room: this.#throttle.room(running, nowMs), waitMs: this.#throttle.pauseLeftMs(nowMs) },
    ];
    if (ofRate) limits.push(ofRate);
    if (ofRate && ofRate.room < queued) this.#rateReachedAtMs = nowMs;
    const trialInMs = this.breaker.waitMs(nowMs);
    if (this.breaker.open) limits.push({ room: Number(trialInMs === 0), waitMs: trialInMs });
    const room = Math.min(queued, ...limits.map((limit) => limit.room));
    return {
      room,
      waitMs: Math.max(0, ...limits.flatMap((limit) => (limit.room === room ? limit.waitMs : []))),
    };
  }

  /** A restart must neither end the trouble nor begin its first hour again. */
  #recordBreaker(error: string | undefined): void {
    const before = this.#records.get(this.#pool).breaker;
    const breaker = error === undefined ? undefined : { openedAtMs: before?.openedAtMs ?? Date.now(), error };
    this.#records.update(this.#pool, { breaker });
    if (!before || !breaker) void this.#records.save(this.#pool);
  }
}
