import { useEffect, useState } from "preact/hooks";

/** Runs `task` while `active`, and afresh when one of `inputs` changes. Its signal says when to end. */
export function useTask(
  active: boolean,
  task: (signal: AbortSignal) => Promise<void>,
  inputs: readonly unknown[],
): void {
  useEffect(() => {
    const controller = new AbortController();
    if (active) void task(controller.signal);
    return () => controller.abort();
  }, [active, ...inputs]);
}

/** The value of `read`, taken again at each such event. */
export function useBrowserValue<T>(target: EventTarget, event: string, read: () => T): T {
  const [value, setValue] = useState(read);
  useEffect(() => {
    const update = (): void => setValue(read());
    update();
    target.addEventListener(event, update);
    return () => target.removeEventListener(event, update);
  }, [target, event]);
  return value;
}

/** A value that follows `value` once that has stood still for a moment, as when someone pauses in typing. */
export function useSettled<T>(value: T, delayMs = 250): T {
  const [settled, setSettled] = useState(value);
  useEffect(() => {
    const timer = setTimeout(() => setSettled(value), delayMs);
    return () => clearTimeout(timer);
  }, [value]);
  return settled;
}
