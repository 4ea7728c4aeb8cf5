import { Code } from "@connectrpc/connect";
import { useRef, useState } from "preact/hooks";
import type { Event } from "../../gen/heartwood/supervisor/v1/supervisor_pb.ts";
import { type Api, hasCode, isRefusal } from "./api.ts";
import { useTask } from "./hooks.ts";
import { keepReading, throttled } from "./streams.ts";
import type { SyncTrigger } from "./sync.ts";

/** As many as the journal holds. */
const MAX_EVENTS = 20_000;

/**
 * The journal, oldest first, or undefined until some of it has come. It requests a sync after new events, and
 * reports a stream that breaks, which is the only sign of an outage that begins and ends between two syncs.
 */
export function useEvents(api: Api, active: boolean, trigger: SyncTrigger): readonly Event[] | undefined {
  const [shown, setShown] = useState<readonly Event[]>();
  const kept = useRef<Event[]>([]);
  const watch = (signal: AbortSignal): Promise<void> => {
    const show = throttled(() => {
      setShown([...kept.current]);
      trigger.request();
    }, 200);
    let wasOpen = false;
    const onHeader = (): void => {
      wasOpen = true;
    };
    const read = async (follow: boolean): Promise<void> => {
      wasOpen = false;
      const request = { afterRevision: kept.current.at(-1)?.revision, noFollow: !follow };
      for await (const { events } of api.supervisor.watchEvents(request, { signal, onHeader })) {
        kept.current.push(...events);
        kept.current.splice(0, kept.current.length - MAX_EVENTS);
        show();
      }
      if (follow) trigger.request();
    };
    return keepReading(signal, read, (error) => {
      if (hasCode(error, Code.OutOfRange)) kept.current = [];
      else if (wasOpen && !isRefusal(error)) trigger.brokenAtMs ??= Date.now();
      trigger.request();
    });
  };
  useTask(active, watch, [api]);
  return shown;
}
