import type { CallOptions } from "@connectrpc/connect";
import { useEffect, useState } from "preact/hooks";
import { sleep } from "../../lib/async/wait.ts";
import { problemOf, READ_TIMEOUT_MS } from "./api.ts";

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

export interface Polled<T> {
  /** The last answer, which stays through a failure. */
  readonly value?: T;
  readonly problem?: string;
}

export function usePolled<T>(
  active: boolean,
  everyMs: number,
  load: (options: CallOptions) => Promise<T>,
  inputs: readonly unknown[],
): Polled<T> {
  const [polled, setPolled] = useState<Polled<T>>({});
  const poll = async (signal: AbortSignal): Promise<void> => {
    while (!signal.aborted) {
      try {
        const value = await load({ signal, timeoutMs: READ_TIMEOUT_MS });
        if (!signal.aborted) setPolled({ value });
        await sleep(everyMs, signal);
      } catch (error) {
        if (!signal.aborted) setPolled(({ value }) => ({ value, problem: problemOf(error) }));
        await sleep(Math.min(everyMs, 2000), signal);
      }
    }
  };
  useTask(active, poll, inputs);
  return polled;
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
