// What every page shows: the tree and the journal, kept current.
import { timestampFromMs } from "@bufbuild/protobuf/wkt";
import { Code } from "@connectrpc/connect";
import { useMemo, useRef, useState } from "preact/hooks";
import type { Child, Event } from "../../gen/heartwood/supervisor/v1/supervisor_pb.ts";
import { Bell } from "../../lib/async/bell.ts";
import { childController, sleep } from "../../lib/async/wait.ts";
import { type Api, allPages, hasCode, problemOf, READ_TIMEOUT_MS } from "./api.ts";
import { useBrowserValue, useTask } from "./hooks.ts";
import { keepReading, throttled } from "./streams.ts";

/** CPU and memory change with no event, so the tree is listed this often too. It also proves the connection. */
const LIST_EVERY_MS = 2000;
const EVENTS_BACK_MS = 24 * 3_600_000;
/** As many as the journal holds. */
const MAX_EVENTS = 20_000;

interface Listing {
  readonly connection: "connecting" | "live" | "lost" | "refused";
  /** Why it is lost. */
  readonly problem?: string;
  readonly children: readonly Child[];
  readonly warnings: readonly string[];
  /** When the children were listed. Undefined until they have been. */
  readonly listedAtMs?: number;
}

export interface Live extends Listing {
  readonly api: Api;
  /** Oldest first. */
  readonly events: readonly Event[];
  /** Whether to ask for anything: a hidden or cut-off tab holds no connection and makes no other call. */
  readonly active: boolean;
}

function useListing(api: Api, visible: boolean, changes: { count: number; bell: Bell }): Listing {
  const [listing, setListing] = useState<Listing>({ connection: "connecting", children: [], warnings: [] });
  const list = async (signal: AbortSignal): Promise<void> => {
    while (!signal.aborted) {
      const [seen, startedAtMs] = [changes.count, performance.now()];
      try {
        const pages = await allPages((pageToken) =>
          api.supervisor.listChildren({ pageToken }, { signal, timeoutMs: READ_TIMEOUT_MS }),
        );
        const children = pages.flatMap((page) => page.children);
        setListing({
          connection: "live",
          children,
          warnings: pages[0]?.warnings ?? [],
          listedAtMs: Date.now(),
        });
      } catch (error) {
        if (signal.aborted) return;
        const connection = hasCode(error, Code.Unauthenticated) ? "refused" : "lost";
        setListing((last) => ({ ...last, connection, problem: problemOf(error) }));
        await sleep(1000, signal);
        continue;
      }
      // However busy the tree, listing takes at most a quarter of the supervisor's time.
      const tookMs = performance.now() - startedAtMs;
      await sleep(Math.min(Math.max(3 * tookMs, 100), LIST_EVERY_MS), signal);
      const rest = childController(signal);
      await Promise.race([
        sleep(LIST_EVERY_MS, rest.signal),
        changes.bell.until(() => changes.count !== seen, rest.signal),
      ]);
      rest.abort();
    }
  };
  useTask(visible, list, [api]);
  return listing;
}

function useEvents(api: Api, active: boolean, onChange: () => void): readonly Event[] {
  const [shown, setShown] = useState<readonly Event[]>([]);
  const kept = useRef<Event[]>([]);
  const watch = (signal: AbortSignal): Promise<void> => {
    const show = throttled(() => setShown([...kept.current]), 200);
    const read = async (follow: boolean): Promise<void> => {
      const afterRevision = kept.current.at(-1)?.revision;
      const since = afterRevision === undefined ? timestampFromMs(Date.now() - EVENTS_BACK_MS) : undefined;
      const request = { afterRevision, since, noFollow: !follow };
      for await (const { events } of api.supervisor.watchEvents(request, { signal })) {
        kept.current.push(...events);
        kept.current.splice(0, kept.current.length - MAX_EVENTS);
        show();
        onChange();
      }
    };
    // Any other failure is the connection's, which the listing reports.
    return keepReading(signal, read, (error) => {
      if (hasCode(error, Code.OutOfRange)) kept.current = [];
    });
  };
  useTask(active, watch, [api]);
  return shown;
}

export function useLive(api: Api): Live {
  const visible = useBrowserValue(document, "visibilitychange", () => !document.hidden);
  const changes = useMemo(() => ({ count: 0, bell: new Bell() }), []);
  const listing = useListing(api, visible, changes);
  const active = visible && listing.connection === "live";
  const events = useEvents(api, active, () => {
    changes.count++;
    changes.bell.ring();
  });
  return { ...listing, api, events, active };
}
