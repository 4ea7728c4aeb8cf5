import type { Logger } from "pino";
import { Bell } from "../../../lib/async/bell.ts";
import { childController, sleep } from "../../../lib/async/wait.ts";
import { messageOf } from "../../../lib/errors.ts";
import { retryDelayMs, type Sink } from "../core/delivery.ts";
import type { Store, Table } from "../store.ts";
import type { Announcement, Send } from "./send.ts";

/** For each sink. Past it, the oldest delivery is dropped and counted. */
export const MAX_WAITING = 10_000;

interface Delivery extends Announcement {
  readonly sink: string;
  readonly queuedAtMs: number;
}

/** One sink's queue. */
interface Lane {
  sink: Sink;
  /** Its place in the config. A URL may be a secret, so this is all that names it to users. */
  index: number;
  /** Keys in the outbox table, oldest first. */
  readonly waiting: Set<string>;
  readonly removed: AbortController;
  /** Cuts short the wait before a retry. */
  pause?: AbortController;
  /** Why the last attempt failed. */
  problem?: string;
  readonly outcomes: { delivered: number; failed: number; dropped: number };
}

export interface SinkStatus {
  readonly index: number;
  readonly waiting: number;
  readonly oldestQueuedAtMs: number | undefined;
  readonly problem: string | undefined;
  readonly outcomes: Readonly<Lane["outcomes"]>;
}

/** Delivers at least once and in order to each sink, and to each without waiting for another. */
export class Outbox {
  readonly #store: Store;
  readonly #log: Logger;
  readonly #send: Send;
  readonly #deliveries: Table<Delivery>;
  /** The ids of the sinks that have been told of every open incident. */
  readonly #known: Table<true>;
  readonly #lanes = new Map<string, Lane>();
  readonly #changed = new Bell();

  constructor(store: Store, log: Logger, send: Send) {
    this.#store = store;
    this.#log = log;
    this.#send = send;
    this.#deliveries = store.table("outbox");
    this.#known = store.table("sinks");
  }

  get status(): SinkStatus[] {
    return [...this.#lanes.values()].map(({ sink, index, waiting, problem, outcomes }) => ({
      index,
      waiting: waiting.size,
      oldestQueuedAtMs: this.#first(waiting)?.queuedAtMs,
      problem: sink.kind === "unusable" ? sink.problem : problem,
      outcomes,
    }));
  }

  /** Makes these the sinks, and returns the ids of those that are new. The caller saves the store. */
  configure(sinks: readonly Sink[]): Set<string> {
    const ids = new Set(sinks.map(({ id }) => id));
    for (const [id, lane] of this.#lanes) {
      if (ids.has(id)) continue;
      lane.removed.abort();
      this.#lanes.delete(id);
    }
    for (const id of this.#known.rows.keys()) if (!ids.has(id)) this.#known.delete(id);
    const orphans = [...this.#deliveries.rows].filter(([, { sink }]) => !ids.has(sink));
    for (const [key] of orphans) this.#deliveries.delete(key);
    if (orphans.length > 0)
      this.#log.warn(`${orphans.length} waiting deliveries were dropped, as their sink has left the config`);

    for (const [index, sink] of sinks.entries()) {
      const lane = this.#lanes.get(sink.id) ?? this.#openLane(sink, index);
      Object.assign(lane, { sink, index });
      lane.pause?.abort();
    }
    const added = [...ids].filter((id) => !this.#known.rows.has(id));
    for (const id of added) this.#known.set(id, true);
    return new Set(added);
  }

  /** Nothing is sent before the caller yields, so it saves the store first. */
  add(sink: string, announcement: Announcement, wallMs: number): void {
    const lane = this.#lanes.get(sink);
    if (!lane) return;
    const key = `${sink} ${announcement.id}`;
    this.#deliveries.set(key, { ...announcement, sink, queuedAtMs: wallMs });
    lane.waiting.add(key);
    for (const oldest of lane.waiting) {
      if (lane.waiting.size <= MAX_WAITING) break;
      this.#forget(lane, oldest);
      if (lane.outcomes.dropped++ === 0)
        this.#log.error(`the outbox of incidents.sinks[${lane.index}] is full, so its oldest are dropped`);
    }
    this.#changed.ring();
  }

  /** Gives the webhooks that answer this long to take what waits, and stops. The rest stays stored. */
  async close(graceMs: number): Promise<void> {
    const lanes = [...this.#lanes.values()];
    const isIdle = ({ sink, waiting, problem }: Lane): boolean =>
      sink.kind !== "webhook" || waiting.size === 0 || problem !== undefined;
    await this.#changed.until(() => lanes.every(isIdle), AbortSignal.timeout(graceMs));
    for (const lane of lanes) lane.removed.abort();
  }

  #first(waiting: ReadonlySet<string>): Delivery | undefined {
    return this.#deliveries.rows.get(waiting.values().next().value ?? "");
  }

  #forget(lane: Lane, key: string): void {
    lane.waiting.delete(key);
    this.#deliveries.delete(key);
  }

  #openLane(sink: Sink, index: number): Lane {
    const stored = [...this.#deliveries.rows].filter(([, delivery]) => delivery.sink === sink.id);
    const lane: Lane = {
      sink,
      index,
      waiting: new Set(stored.map(([key]) => key)),
      removed: new AbortController(),
      outcomes: { delivered: 0, failed: 0, dropped: 0 },
    };
    this.#lanes.set(sink.id, lane);
    void this.#deliver(lane, lane.removed.signal);
    return lane;
  }

  async #deliver(lane: Lane, signal: AbortSignal): Promise<void> {
    let failures = 0;
    while (await this.#changed.until(() => lane.waiting.size > 0, signal)) {
      const delivery = this.#first(lane.waiting);
      if (!delivery || signal.aborted) return;
      const problem = await this.#send(lane.sink, delivery, signal).then(() => undefined, messageOf);
      if (signal.aborted) return;
      this.#record(lane, delivery, problem);
      failures = problem === undefined ? 0 : failures + 1;
      if (failures === 0) continue;
      lane.pause = childController(signal);
      await sleep(retryDelayMs(failures, Math.random()), lane.pause.signal);
      lane.pause.abort();
    }
  }

  #record(lane: Lane, { sink, id }: Delivery, problem: string | undefined): void {
    const name = `incidents.sinks[${lane.index}]`;
    if (problem === undefined) {
      if (lane.problem !== undefined) this.#log.info(`${name} takes deliveries again`);
      this.#forget(lane, `${sink} ${id}`);
      // Not synced: after a power cut it is sent again, under the same id.
      this.#store.save();
    } else if (problem !== lane.problem) {
      this.#log.warn(`a delivery to ${name} failed, and will be tried again: ${problem}`);
    }
    lane.outcomes[problem === undefined ? "delivered" : "failed"] += 1;
    lane.problem = problem;
    this.#changed.ring();
  }
}
