import { toBinary } from "@bufbuild/protobuf";
import { HeartbeatService } from "../../../gen/heartwood/heartbeat/v1/heartbeat_pb.ts";
import { type HeartbeatMessage, HeartbeatMessageSchema } from "../../../gen/openclaw/ipc/ipc_messages_pb.ts";
import { Notifier } from "../../../lib/async/notifier.ts";
import { routerError } from "../../../lib/messages/protocol.ts";
import { AcceptQueues } from "../../../lib/service/accept-queues.ts";
import type { Service } from "../../../lib/service/service.ts";
import { HeldBeats } from "../core/held-beats.ts";

const MAX_HEARTBEAT_BYTES = 64 * 1024;
/** A beat that follows another this closely waits a moment, to be sent in a batch. */
const BATCH_MS = 20;

interface Sender {
  readonly path: string;
  readonly run: number;
}

/** Passes heartbeats on to the collector, and holds them while it is away. */
export class Relay {
  readonly #held = new HeldBeats<{ path: string; heartbeat?: HeartbeatMessage }>();
  readonly #notifier = new Notifier();
  readonly #acceptQueues: AcceptQueues;
  readonly #taken = { ping: 0, router: 0 };
  #addedAtMs = Number.NEGATIVE_INFINITY;

  constructor(service: Service) {
    this.#acceptQueues = new AcceptQueues(service.signal);
    service.metrics.totals(
      "heartwood_gateway_heartbeats_total",
      "Heartbeats that the gateway has taken, by the way that they came.",
      ["via"],
      () => Object.entries(this.#taken).map(([via, count]) => [{ via }, count]),
    );
    service.metrics.gauge(
      "heartwood_gateway_heartbeats_held",
      "Runs whose latest heartbeat waits for the collector.",
      () => this.#held.waiting,
    );
    service.keepOpen("heartbeats", (signal) => this.#relay(service, signal));
  }

  /** Never waits: a collector that is away is not the sender's concern. A plain ping has no message, which is cheaper. */
  add({ path, run }: Sender, heartbeat: HeartbeatMessage | undefined, via: "ping" | "router"): void {
    const busySeconds = heartbeat?.busySeconds ?? 0;
    const bytes = heartbeat ? toBinary(HeartbeatMessageSchema, heartbeat).length : 0;
    if (bytes > MAX_HEARTBEAT_BYTES)
      throw routerError(
        "TOO_LARGE",
        `a heartbeat of ${bytes} bytes is over the limit of ${MAX_HEARTBEAT_BYTES}`,
      );
    if (!Number.isFinite(busySeconds) || busySeconds < 0)
      throw routerError("BAD_MESSAGE", "busy_seconds must be a number from 0 up");
    const nowMs = performance.now();
    const busyUntilMs = nowMs + busySeconds * 1000;
    this.#held.add({ run, message: { path, heartbeat }, bytes: bytes + path.length, busyUntilMs });
    this.#taken[via]++;
    // A message costs both ends far more than a beat does. The answer to a probe takes along all that wait.
    if (nowMs - this.#addedAtMs < BATCH_MS) this.#notifier.notifySoon();
    else this.#notifier.notify();
    this.#addedAtMs = nowMs;
  }

  async #relay(service: Service, signal: AbortSignal): Promise<void> {
    // Only the newest probe is kept: while the stream is blocked, an older one's answer is late anyway.
    let unanswered = 0;
    let open = false;
    const requests = this.#notifier.stream(() => {
      if (!open) return undefined;
      const nowMs = performance.now();
      const beats = this.#held.take().map(({ run, message: { path, heartbeat }, busyUntilMs }) => {
        const busySeconds = Math.max(0, Math.ceil(busyUntilMs - nowMs) / 1000);
        return { path, run, heartbeat: heartbeat && { ...heartbeat, busySeconds } };
      });
      const probe = unanswered;
      unanswered = 0;
      return beats.length > 0 || probe !== 0 ? { beats, probe } : undefined;
    }, signal);
    const collector = service.peer("heartbeat-collector").client(HeartbeatService);
    const onOpen = (): void => {
      open = true;
      this.#notifier.notify();
    };
    try {
      for await (const { probe } of collector.relay(requests, { signal, onOpen })) {
        this.#held.onProbe(performance.now());
        // The answer says that every ping so far has been passed on, and one may still wait to be accepted.
        await this.#acceptQueues.untilEmpty();
        unanswered = probe;
        this.#notifier.notify();
      }
    } finally {
      this.#held.onDisconnect();
    }
  }
}
