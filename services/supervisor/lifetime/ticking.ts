// The supervisor's tick. It comes every second, but only every fifth while the supervisor is idle.
import { type IsDue, SLOW_TICK_MS, Ticks } from "../../../lib/async/ticks.ts";
import { CLOCK_TICK_MS, type SteadyClock } from "../../../lib/clock.ts";

/** `isIdle` says that a tick would find nothing to do until some event wakes the process. Returns what stops the ticks. */
export function keepTicking(
  clock: SteadyClock,
  work: (isDue: IsDue) => void,
  isIdle: () => boolean,
): () => void {
  /** Set while ticks are left out. It does not wake the event loop, and runs when something else has. */
  let onWake: NodeJS.Immediate | undefined;
  // What has woken the loop may do its work in an immediate that is queued behind this one.
  const reviewNext = (): void => {
    onWake = setImmediate(review, false);
  };
  const review = (hasTicked: boolean): void => {
    const wasSlow = onWake !== undefined;
    const isSlow = !clock.isAwaited && isIdle();
    clearImmediate(onWake);
    onWake = isSlow ? setImmediate(reviewNext).unref() : undefined;
    if (isSlow && hasTicked) clock.expectGap(ticks.setPeriod(SLOW_TICK_MS));
    if (wasSlow && !isSlow) clock.expectGap(ticks.setPeriod(CLOCK_TICK_MS));
  };
  const ticks = new Ticks(CLOCK_TICK_MS, (isDue) => {
    clock.nowMs();
    work(isDue);
    review(true);
  });
  return () => {
    clearImmediate(onWake);
    ticks.stop();
  };
}
