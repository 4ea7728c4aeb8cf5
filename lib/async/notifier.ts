const SOON_MS = 20;

/**
 * Wakes whoever waits for a change. It carries no data: a waiter reads the current state for itself,
 * so a slow one costs no memory and changes that come together are handled together.
 */
export class Notifier {
  readonly #waiters = new Set<() => void>();
  #isDue = false;

  notify(): void {
    for (const wake of this.#waiters) wake();
  }

  /** Notifies a moment later, for changes that are not urgent. Those then travel in batches, and delay nothing. */
  notifySoon(): void {
    if (this.#isDue) return;
    this.#isDue = true;
    setTimeout(() => {
      this.#isDue = false;
      this.notify();
    }, SOON_MS);
  }

  /** Resolves at the next notification, or when the signal fires. */
  wait(signal?: AbortSignal): Promise<void> {
    return new Promise((resolve) => {
      if (signal?.aborted) return resolve();
      const wake = (): void => {
        this.#waiters.delete(wake);
        signal?.removeEventListener("abort", wake);
        resolve();
      };
      this.#waiters.add(wake);
      signal?.addEventListener("abort", wake);
    });
  }

  /** Resolves to true once the condition holds, or to false if the signal fires first. */
  async until(condition: () => boolean, signal?: AbortSignal): Promise<boolean> {
    while (!condition()) {
      if (signal?.aborted) return false;
      await this.wait(signal);
    }
    return true;
  }

  /** Passes each notification on to the other notifier, until the signal fires. */
  async forwardTo(other: Notifier, signal: AbortSignal): Promise<void> {
    for (await this.wait(signal); !signal.aborted; await this.wait(signal)) other.notify();
  }

  /**
   * The sending half of a stream: yields what `take` returns, and waits for a notification when that is
   * undefined. It ends when the signal fires.
   */
  async *stream<T>(take: () => T | undefined, signal: AbortSignal): AsyncGenerator<T> {
    while (!signal.aborted) {
      const item = take();
      if (item === undefined) await this.wait(signal);
      else yield item;
    }
  }
}
