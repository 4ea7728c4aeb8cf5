import { randomUUID } from "node:crypto";
import { notificationOf } from "../../../lib/incidents/notification.ts";
import { isChat, type Sink } from "../../../lib/incidents/sink.ts";
import { type Alert, planChat } from "../core/chat-alerts.ts";
import { chatMessageOf } from "../core/chat-wording.ts";
import type { Incident } from "../core/incidents.ts";
import { type Progress, planDeliveries, type SinkProgress, type Situation } from "../core/notify.ts";
import { leadsOf } from "../core/outages.ts";
import type { Store, Table } from "../store.ts";
import type { Outbox } from "./outbox.ts";
import { incidentMessage } from "./wire.ts";

function labelOf(alert: Alert): keyof Dispatcher["chatMessages"] {
  if (alert.type === "resolved") return "resolved";
  if (alert.event === "reminder") return "reminder";
  return alert.type === "digest" ? "digest" : "alert";
}

/** Puts into the outbox what the cores find to be due, and keeps what each sink has been sent. */
export class Dispatcher {
  /** How many have been put into the outbox. */
  readonly chatMessages = { alert: 0, digest: 0, reminder: 0, resolved: 0 };
  readonly #outbox: Outbox;
  /** A key is a sink's id and an incident's, with a space between them. */
  readonly #table: Table<Progress>;

  constructor(store: Store, outbox: Outbox) {
    this.#outbox = outbox;
    this.#table = store.table("progress");
  }

  /** Whether a chat message is being held for a moment, or until its sink is free. */
  get isWaiting(): boolean {
    return [...this.#table.rows.values()].some(({ dueSinceMs }) => dueSinceMs !== undefined);
  }

  /** Whether a sink has yet to be sent this incident's resolution. */
  owesResolution(id: string, sinks: readonly Sink[]): boolean {
    return sinks.some((sink) => this.#table.rows.has(`${sink.id} ${id}`));
  }

  /** Returns whether anything has changed. The caller then saves the store, before it yields. */
  run(situation: Situation, instance: string, isClosing: boolean): boolean {
    const { incidents, muted, sinks, dependencies, wallMs } = situation;
    const stored = this.#progressBySink(sinks);
    let found: Map<string, Incident> | undefined;
    const leads = (): Map<string, Incident> => {
      found ??= leadsOf(
        [...incidents.values()].filter(({ id, resolved }) => !resolved && !muted.has(id)),
        dependencies,
      );
      return found;
    };
    for (const sink of sinks) {
      const before = stored.get(sink.id) ?? new Map();
      if (isChat(sink)) {
        const state = this.#outbox.isBusy(sink.id) ? "busy" : "ready";
        const { progress, send } = planChat(sink, before, situation, isClosing ? "closing" : state);
        this.#keep(sink, before, progress);
        for (const alert of send) {
          const body = JSON.stringify(
            chatMessageOf(alert, { instance, dependencies, leads: leads(), wallMs }),
          );
          this.#outbox.add(sink.id, { id: randomUUID(), body }, wallMs);
          this.chatMessages[labelOf(alert)] += 1;
        }
      } else {
        const { progress, send } = planDeliveries(sink, before, situation);
        this.#keep(sink, before, progress);
        for (const incident of send) {
          const message = incidentMessage(incident, { lead: leads().get(incident.id) });
          this.#outbox.add(sink.id, notificationOf(message), wallMs);
        }
      }
    }
    return !this.#table.isSaved;
  }

  /** It forgets the progress of the sinks that have left the config, so one that comes back is sent what is open. */
  #progressBySink(sinks: readonly Sink[]): Map<string, Map<string, Progress>> {
    const bySink = new Map(sinks.map(({ id }) => [id, new Map<string, Progress>()]));
    for (const [key, progress] of this.#table.rows) {
      const space = key.lastIndexOf(" ");
      const own = bySink.get(key.slice(0, space));
      if (own) own.set(key.slice(space + 1), progress);
      else this.#table.delete(key);
    }
    return bySink;
  }

  #keep(sink: Sink, before: SinkProgress, after: SinkProgress): void {
    for (const id of before.keys()) if (!after.has(id)) this.#table.delete(`${sink.id} ${id}`);
    for (const [id, progress] of after)
      if (progress !== before.get(id)) this.#table.set(`${sink.id} ${id}`, progress);
  }
}
