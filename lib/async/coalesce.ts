/**
 * Runs `action` one at a time. Each call gets the result of a run that began after it, and the calls
 * that arrive during one run share the next. The action must not reject.
 */
export function coalesce<T>(action: () => Promise<T>): () => Promise<T> {
  let current: Promise<unknown> = Promise.resolve();
  let next: Promise<T> | undefined;
  return () => {
    next ??= current.then(() => {
      next = undefined;
      const run = action();
      current = run;
      return run;
    });
    return next;
  };
}
