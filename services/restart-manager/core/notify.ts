// Decides what a sink is to be sent, by comparing the incidents with what it has been sent so far. Since that is
// state and not a stream of events, a new sink, a new owner and the end of a mute need no rules of their own.
import type { Sink } from "../../../lib/incidents/sink.ts";
import { couldLoop, isRecipient } from "./delivery.ts";
import { causeCountOf, type Incident } from "./incidents.ts";
import type { Dependencies } from "./outages.ts";

/** What one sink has been sent about one incident. It is stored, until the sink has been sent the resolution. */
export interface Progress {
  /** How many of the incident's causes the sink has been sent. 0 while a chat sink waits for its first message. */
  readonly causes: number;
  readonly sentAtMs: number;
  /** The rest is for chat sinks. Since when a message about the incident has been due. */
  readonly dueSinceMs?: number;
  /** The id of the incident that leads the outage as part of which this one was sent. */
  readonly lead?: string;
  /** Whether it has been muted since it was last sent. */
  readonly wasMuted?: boolean;
}

/** By the incident's id. */
export type SinkProgress = ReadonlyMap<string, Progress>;

export interface Situation {
  /** By id, in the order of their last changes. */
  readonly incidents: ReadonlyMap<string, Incident>;
  /** The ids of the incidents that a mute covers. */
  readonly muted: ReadonlySet<string>;
  readonly sinks: readonly Sink[];
  readonly dependencies: Dependencies;
  /** The processes that have just failed and are being restarted, and so may be about to get an incident. */
  readonly restarting: readonly string[];
  /** Null for never. */
  readonly remindMs: number | null;
  readonly wallMs: number;
}

/** For a webhook, a command or a pool, which gets each opening, new cause and resolution once. */
export function planDeliveries(
  sink: Sink,
  before: SinkProgress,
  { incidents, muted, sinks, wallMs }: Situation,
): { progress: SinkProgress; send: Incident[] } {
  const progress = new Map<string, Progress>();
  const send: Incident[] = [];
  for (const [id, incident] of incidents) {
    const sent = before.get(id);
    if (incident.resolved && !muted.has(id)) {
      if (sent && !couldLoop(sink, incident, sinks)) send.push(incident);
    } else if (
      !muted.has(id) &&
      (sent?.causes ?? 0) < causeCountOf(incident) &&
      isRecipient(sink, incident, sinks)
    ) {
      send.push(incident);
      progress.set(id, { causes: causeCountOf(incident), sentAtMs: wallMs });
    } else if (sent) progress.set(id, sent);
  }
  return { progress, send };
}
