import type { CallOptions } from "@connectrpc/connect";
import { useRef, useState } from "preact/hooks";
import { sleep } from "../../lib/async/wait.ts";
import { keepNewest } from "../../lib/bounded.ts";
import { type Api, failureOf, READ_TIMEOUT_MS } from "./api.ts";
import { useTask } from "./hooks.ts";
import type { Live } from "./live.ts";

const KEPT_ANSWERS = 50;
const RETRY_MS = 1000;
/** How much older than its query's pace an answer may be, before it is marked as old. */
const LATE_MS = 5000;

/** Something to read again and again. */
export interface Query<T> {
  /** The same for queries whose answers can stand in for each other. */
  readonly key: string;
  readonly everyMs: number;
  readonly load: (api: Api, options: CallOptions) => Promise<T>;
}

export interface Answer<T> {
  readonly value: T;
  /** By this browser's clock. */
  readonly localMs: number;
}

export interface Polled<T> {
  /** The last answer. It stays through a failure, and through a visit to another page. */
  readonly value?: T;
  /** Set if that answer may no longer hold: when it came, by the supervisor's clock. */
  readonly staleFromMs?: number;
  /** Why the last try failed. */
  readonly failure?: string;
}

export function keepAnswer({ answers }: Live, key: string, value: unknown): void {
  answers.delete(key);
  answers.set(key, { value, localMs: Date.now() });
  keepNewest(answers, KEPT_ANSWERS);
}

/** Reads the query at its pace, and at once after an action, an outage or a change in one of `inputs`. */
export function usePolled<T>(
  live: Live,
  query: Query<T> | undefined,
  inputs: readonly unknown[] = [],
): Polled<T> {
  const { api, answers } = live;
  const [last, setLast] = useState<{ key?: string; failure?: string }>({});
  const poll = async (signal: AbortSignal): Promise<void> => {
    while (query && !signal.aborted) {
      const { key, everyMs, load } = query;
      try {
        const value = await load(api, { signal, timeoutMs: READ_TIMEOUT_MS });
        if (signal.aborted) return;
        keepAnswer(live, key, value);
        setLast({ key });
        await sleep(everyMs, signal);
      } catch (error) {
        if (!signal.aborted) setLast({ key, failure: failureOf(error) });
        await sleep(RETRY_MS, signal);
      }
    }
  };
  useTask(live.isVisible, poll, [query?.key, live.refreshes, live.outage, ...inputs]);

  // What is on the screen stays there, even once it has been pushed out of the table.
  const shown = useRef<{ key: string; answer?: Answer<unknown> }>(undefined);
  if (!query) return {};
  const kept = shown.current?.key === query.key ? shown.current.answer : undefined;
  const answer = (answers.get(query.key) ?? kept) as Answer<T> | undefined;
  shown.current = { key: query.key, answer };
  const failure = last.key === query.key ? last.failure : undefined;
  if (!answer) return { failure };
  const ageMs = Date.now() - answer.localMs;
  const isStale = failure !== undefined || ageMs > query.everyMs + LATE_MS;
  return { value: answer.value, failure, staleFromMs: isStale ? answer.localMs + live.skewMs : undefined };
}
