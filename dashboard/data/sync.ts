// Keeps a copy of the tree and its problems, by asking the supervisor what has changed.

import { Code } from "@connectrpc/connect";
import { useRef, useState } from "preact/hooks";
import type { Problem } from "../../gen/heartwood/supervisor/v1/problems_pb.ts";
import { Notifier } from "../../lib/async/notifier.ts";
import { childController, sleep } from "../../lib/async/wait.ts";
import { allPages } from "../../lib/client/paging.ts";
import { msOf } from "../model/format.ts";
import { applyChanges, EMPTY_TREE, type Tree } from "../model/tree.ts";
import { type Api, failureOf, hasCode, READ_TIMEOUT_MS } from "./api.ts";
import { useTask } from "./hooks.ts";

/** Dead tasks, a failing sink and CPU use change with no event. */
const EVERY_MS = 2000;
/** A hidden tab only keeps its title true. */
const HIDDEN_EVERY_MS = 15_000;
const RETRY_MS = 500;
/** The supervisor's time is up to a second old when it comes, so a smaller difference says nothing. */
const LEAST_SKEW_MS = 3000;

export interface Synced {
  readonly tree: Tree;
  /** Worst first. */
  readonly problems: readonly Problem[];
  /** When the last answer came, by this browser's clock. Undefined before the first. */
  readonly localMs?: number;
  /** How far the supervisor's clock is ahead of this browser's. */
  readonly skewMs: number;
  /** Why the last try failed. */
  readonly failure?: string;
  readonly isRefused?: boolean;
  /** The last time without a connection that is over, by this browser's clock. */
  readonly outage?: { readonly fromMs: number; readonly toMs: number };
}

/** Asks for the next sync to be made without waiting. */
export class SyncTrigger {
  count = 0;
  /** When a stream broke, by this browser's clock, until the next sync takes note of it. */
  brokenAtMs: number | undefined;
  readonly notifier = new Notifier();

  request(): void {
    this.count++;
    this.notifier.notify();
  }
}

async function readChanges(api: Api, last: Synced, lastCursor: string, signal: AbortSignal) {
  const options = { signal, timeoutMs: READ_TIMEOUT_MS };
  const responses = [];
  let [cursor, more, { problems }] = [lastCursor, true, last];
  while (more) {
    const response = await api.supervisor.syncChildren({ cursor }, options);
    responses.push(response);
    ({ cursor, more } = response);
    if (!response.problems) continue;
    // A list that has more pages is read afresh, so that all of them are of one moment.
    const pages = response.problems.nextPageToken
      ? await allPages((pageToken) => api.supervisor.listProblems({ pageToken }, options))
      : [response.problems];
    problems = pages.flatMap((page) => page.problems);
  }
  const localMs = Date.now();
  const skewMs = msOf(responses.at(-1)?.time) - localMs;
  const isSteady = Math.abs(skewMs - last.skewMs) < LEAST_SKEW_MS;
  const tree = applyChanges(last.tree, responses);
  return { cursor, synced: { tree, problems, localMs, skewMs: isSteady ? last.skewMs : skewMs } };
}

export function useSynced(api: Api, isVisible: boolean, trigger: SyncTrigger): Synced {
  const [shown, setShown] = useState<Synced>({ tree: EMPTY_TREE, problems: [], skewMs: 0 });
  const state = useRef({ synced: shown, cursor: "", lostAtMs: undefined as number | undefined }).current;
  const show = (synced: Synced): void => {
    state.synced = synced;
    setShown(synced);
  };
  const run = async (signal: AbortSignal): Promise<void> => {
    while (!signal.aborted) {
      const [seen, startedAtMs] = [trigger.count, performance.now()];
      state.lostAtMs ??= trigger.brokenAtMs;
      trigger.brokenAtMs = undefined;
      try {
        const { cursor, synced } = await readChanges(api, state.synced, state.cursor, signal);
        if (signal.aborted) return;
        const fromMs = state.lostAtMs;
        [state.cursor, state.lostAtMs] = [cursor, undefined];
        show({ ...synced, outage: fromMs ? { fromMs, toMs: synced.localMs } : state.synced.outage });
      } catch (error) {
        if (signal.aborted) return;
        state.lostAtMs ??= Date.now() - (performance.now() - startedAtMs);
        show({ ...state.synced, failure: failureOf(error), isRefused: hasCode(error, Code.Unauthenticated) });
        await sleep(isVisible ? RETRY_MS : HIDDEN_EVERY_MS, signal);
        continue;
      }
      // However busy the tree, this takes at most a quarter of the supervisor's time.
      const pauseMs = Math.min(3 * (performance.now() - startedAtMs), EVERY_MS);
      await sleep(pauseMs, signal);
      const rest = childController(signal);
      await Promise.race([
        sleep((isVisible ? EVERY_MS : HIDDEN_EVERY_MS) - pauseMs, rest.signal),
        trigger.notifier.until(() => trigger.count !== seen, rest.signal),
      ]);
      rest.abort();
    }
  };
  useTask(true, run, [api, isVisible]);
  return shown;
}
