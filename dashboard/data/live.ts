// What every page shows: the tree, its problems and the journal, kept current.
import { useEffect, useMemo, useState } from "preact/hooks";
import type { Event } from "../../gen/heartwood/supervisor/v1/supervisor_pb.ts";
import type { Api } from "./api.ts";
import { useEvents } from "./events.ts";
import { useBrowserValue } from "./hooks.ts";
import type { Answer } from "./polled.ts";
import { type Synced, SyncTrigger, useSynced } from "./sync.ts";

/** An answer that is older no longer counts as the present, even though no call has failed yet. */
const FRESH_MS = { visible: 6000, hidden: 90_000 };
/** A tab that has just been opened or shown raises no alarm for this long. */
const FIRST_ANSWER_MS = 3000;

export interface Live extends Synced {
  readonly api: Api;
  /** Only while it is "live" do the tree and the problems describe the present. */
  readonly connection: "connecting" | "live" | "late" | "lost";
  /** Oldest first. Undefined until they have been read. */
  readonly events: readonly Event[] | undefined;
  /** By the supervisor's clock. It moves every second. */
  readonly nowMs: number;
  /** When the tree and the problems were read, by the supervisor's clock. */
  readonly readAtMs: number | undefined;
  /** A hidden tab holds no connection, and reads only the tree and its problems. */
  readonly isVisible: boolean;
  /** The last answers to the queries of `usePolled`, by key. */
  readonly answers: Map<string, Answer<unknown>>;
  /** Has all that is on the screen read again at once, as after an action. */
  readonly refresh: () => void;
  readonly refreshes: number;
}

function connectionOf({ failure, localMs }: Synced, isVisible: boolean, sinceMs: number): Live["connection"] {
  if (failure !== undefined) return "lost";
  if (Date.now() - (localMs ?? 0) <= (isVisible ? FRESH_MS.visible : FRESH_MS.hidden)) return "live";
  return Date.now() - sinceMs < FIRST_ANSWER_MS ? "connecting" : "late";
}

export function useLive(api: Api): Live {
  const isVisible = useBrowserValue(document, "visibilitychange", () => !document.hidden);
  const sinceMs = useMemo(() => Date.now(), [isVisible]);
  const [trigger, answers] = useMemo(() => [new SyncTrigger(), new Map()] as const, []);
  const [refreshes, setRefreshes] = useState(0);
  const synced = useSynced(api, isVisible, trigger);
  const isConnected = synced.localMs !== undefined && synced.failure === undefined;
  const events = useEvents(api, isVisible && isConnected, trigger);
  const [, setTicks] = useState(0);
  useEffect(() => {
    const timer = setInterval(() => setTicks((ticks) => ticks + 1), isVisible ? 1000 : 15_000);
    return () => clearInterval(timer);
  }, [isVisible]);
  return {
    ...synced,
    api,
    connection: connectionOf(synced, isVisible, sinceMs),
    events,
    nowMs: Date.now() + synced.skewMs,
    readAtMs: synced.localMs && synced.localMs + synced.skewMs,
    isVisible,
    answers,
    refresh() {
      trigger.request();
      setRefreshes((count) => count + 1);
    },
    refreshes,
  };
}
