/** The longest delay that a Node.js timer can hold; a longer one would fire at once. */
export const MAX_TIMER_MS = 2 ** 31 - 1;

const ABORTED = new DOMException("This operation was aborted", "AbortError");

/**
 * An AbortController for what is aborted often. Node.js takes tens of microseconds to make a signal, and as long for
 * the stack trace of a new error. So this one makes its signal only when asked for it, and reuses one error.
 */
export class Controller implements AbortController {
  #inner: AbortController | undefined;
  #isAborted = false;

  get isAborted(): boolean {
    return this.#isAborted;
  }

  get signal(): AbortSignal {
    if (!this.#inner) {
      this.#inner = new AbortController();
      if (this.#isAborted) this.#inner.abort(ABORTED);
    }
    return this.#inner.signal;
  }

  abort(): void {
    this.#isAborted = true;
    this.#inner?.abort(ABORTED);
  }
}

/** As `Promise.withResolvers`, which Node.js 20 lacks. */
export function deferred<T = void>(): { promise: Promise<T>; resolve: (value: T | Promise<T>) => void } {
  let resolve!: (value: T | Promise<T>) => void;
  const promise = new Promise<T>((settle) => {
    resolve = settle;
  });
  return { promise, resolve };
}

/** Resolves after the delay, or as soon as the signal fires. It never rejects: check the signal after. */
export function sleep(delayMs: number, signal?: AbortSignal): Promise<void> {
  return new Promise((resolve) => {
    if (signal?.aborted) return resolve();
    const finish = (): void => {
      clearTimeout(timer);
      signal?.removeEventListener("abort", finish);
      resolve();
    };
    const timer = setTimeout(finish, Math.min(delayMs, MAX_TIMER_MS));
    signal?.addEventListener("abort", finish);
  });
}

/**
 * A controller that also fires with its parents. Abort it when done, which lets go of them:
 * `AbortSignal.any` leaks under a long-lived parent on Node.js 20.
 */
export function childController(...parents: (AbortSignal | undefined)[]): AbortController {
  const controller = new Controller();
  const abort = (): void => controller.abort();
  controller.signal.addEventListener("abort", () => {
    for (const parent of parents) parent?.removeEventListener("abort", abort);
  });
  if (parents.some((parent) => parent?.aborted)) abort();
  else for (const parent of parents) parent?.addEventListener("abort", abort);
  return controller;
}

/** A signal that fires with its parent, or once the wall clock has passed `wallMs`. Null is never. */
export function abortAfterWallTime(parent: AbortSignal, wallMs: number | null): AbortSignal {
  if (wallMs === null) return parent;
  const controller = childController(parent);
  void (async () => {
    // It looks every second, since the wall clock may be set meanwhile.
    while (!controller.signal.aborted && Date.now() <= wallMs)
      await sleep(Math.min(wallMs + 1 - Date.now(), 1000), controller.signal);
    controller.abort();
  })();
  return controller.signal;
}
