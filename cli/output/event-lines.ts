import { type Timestamp, timestampFromDate } from "@bufbuild/protobuf/wkt";
import { type Event, EventKind } from "../../gen/heartwood/supervisor/v1/supervisor_pb.ts";
import { RpcError } from "../../lib/rpc/errors.ts";
import type { Connection } from "../connection.ts";
import { follow } from "../supervisor.ts";
import { inert, paint, type Style } from "./terminal.ts";

const KIND_STYLES: Readonly<Partial<Record<EventKind, Style>>> = {
  [EventKind.FAILED]: "red",
  [EventKind.PARKED]: "red",
  [EventKind.BACKOFF]: "yellow",
  [EventKind.LIMIT]: "yellow",
  [EventKind.RECOVERED]: "green",
};

export function eventText({ path, kind, message }: Event): string {
  const subject = path === "/" ? "the root supervisor" : path;
  return paint(KIND_STYLES[kind], inert(subject ? `${subject} ${message}` : message));
}

/** Follows the journal, and goes on from the same event when the supervisor is replaced. */
export function followEvents(
  connection: Connection,
  query: { readonly path?: string; readonly since?: Timestamp; readonly until?: Timestamp },
  onEvents: (events: Event[]) => Promise<void>,
  signal?: AbortSignal,
): Promise<void> {
  let afterRevision: bigint | undefined;
  let sinceTime = query.since;
  return follow(
    connection,
    async (supervisor) => {
      for (;;) {
        try {
          for await (const { events } of supervisor.watchEvents(
            { ...query, afterRevision, since: sinceTime },
            { signal },
          )) {
            afterRevision = events.at(-1)?.revision ?? afterRevision;
            await onEvents(events);
          }
          return;
        } catch (error) {
          if (!(error instanceof RpcError) || error.reason !== "REVISION_GONE") throw error;
          console.error("heartwood: some events were missed, because they came faster than they were read");
          [afterRevision, sinceTime] = [undefined, timestampFromDate(new Date())];
        }
      }
    },
    signal,
  );
}
