// Tells the sinks that one of Heartwood's services is down, when the restart-manager is not there to do it.
import { randomUUID } from "node:crypto";
import { create } from "@bufbuild/protobuf";
import { timestampNow } from "@bufbuild/protobuf/wkt";
import {
  type Incident,
  IncidentKind,
  IncidentSchema,
  IncidentState,
  ResolvedBy,
} from "../../gen/heartwood/restart/v1/restart_pb.ts";
import { sleep } from "../async/wait.ts";
import type { Config } from "../config/types.ts";
import type { RunCommand } from "../os/run-command.ts";
import { type ChatMessage, withInstance } from "./chat-message.ts";
import { type Notification, notificationOf } from "./notification.ts";
import { rateLimitOf } from "./rate-limits.ts";
import { sendTo } from "./send.ts";
import { incidentSettingsOf } from "./settings.ts";
import { isChat, isRoutedTo, type Sink } from "./sink.ts";
import { sinkOf } from "./sink-wire.ts";

const RETRY_MS = 10_000;
const ATTEMPTS = 360;

interface Recipient {
  readonly sink: Exclude<Sink, { kind: "pool" }>;
  /** Its place in `incidents.sinks`. */
  readonly index: number;
}

function chatMessageOf({ path, state, cause, resolution }: Incident, instance: string): ChatMessage {
  const isOver = state === IncidentState.RESOLVED;
  return {
    tone: isOver ? "resolved" : "alert",
    title: withInstance(isOver ? `Resolved: ${path}` : `${path} is down`, instance),
    quote: [isOver ? `${path}: ${resolution}` : cause],
    notes: isOver ? [] : ["No other alert can be sent until it is back."],
    commands: ["heartwood check"],
  };
}

/**
 * One incident at a time, kept in memory alone. Each sink but a pool is tried for an hour, and gets the resolution after
 * the opening. The mutes are the restart-manager's, so none applies.
 */
export class DirectAlert {
  readonly #path: string;
  readonly #config: () => Config;
  readonly #run: RunCommand;
  readonly #signal: AbortSignal;
  /** Each sink's last delivery, by its id. The next one waits for it. */
  readonly #lastDeliveries = new Map<string, Promise<void>>();
  #open: { incident: Incident; recipients: Recipient[]; instance: string } | undefined;

  constructor(path: string, config: () => Config, run: RunCommand, signal: AbortSignal) {
    this.#path = path;
    this.#config = config;
    this.#run = run;
    this.#signal = signal;
  }

  open(cause: string): void {
    if (this.#open) return;
    const openTime = timestampNow();
    const incident = create(IncidentSchema, {
      id: randomUUID(),
      path: this.#path,
      kind: IncidentKind.SERVICE_DOWN,
      state: IncidentState.OPEN,
      count: 1,
      causesTold: 1,
      cause,
      openTime,
      updateTime: openTime,
    });
    const settings = incidentSettingsOf(this.#config());
    const sinks = settings.sinks.map(sinkOf);
    const recipients = sinks.flatMap((sink, index) =>
      sink.kind !== "pool" && sink.kind !== "unusable" && isRoutedTo(sink, incident, sinks)
        ? [{ sink, index }]
        : [],
    );
    this.#open = { incident, recipients, instance: settings.instance };
    this.#send(incident, recipients, settings.instance);
  }

  resolve(resolution: string): void {
    if (!this.#open) return;
    const { incident, recipients, instance } = this.#open;
    this.#open = undefined;
    const resolveTime = timestampNow();
    const ending = {
      state: IncidentState.RESOLVED,
      resolvedBy: ResolvedBy.RECOVERY,
      resolution,
      resolveTime,
    };
    this.#send({ ...incident, ...ending, updateTime: resolveTime }, recipients, instance);
  }

  #send(incident: Incident, recipients: readonly Recipient[], instance: string): void {
    const json = notificationOf(incident);
    const chat = { id: json.id, body: JSON.stringify(chatMessageOf(incident, instance)) };
    for (const recipient of recipients) {
      const { sink } = recipient;
      const earlier = this.#lastDeliveries.get(sink.id) ?? Promise.resolve();
      const delivery = earlier.then(async () => {
        await this.#deliver(recipient, isChat(sink) ? chat : json);
        await sleep(rateLimitOf(sink).intervalMs, this.#signal);
        if (this.#lastDeliveries.get(sink.id) === delivery) this.#lastDeliveries.delete(sink.id);
      });
      this.#lastDeliveries.set(sink.id, delivery);
    }
  }

  async #deliver({ sink, index }: Recipient, notification: Notification): Promise<void> {
    for (let failures = 0; !this.#signal.aborted; failures++) {
      const attempt = await sendTo(sink, notification, failures, { run: this.#run }, this.#signal);
      if (!("problem" in attempt)) return;
      if (attempt.outcome === "refused" || failures + 1 === ATTEMPTS)
        return console.error(
          `the delivery ${notification.id} to incidents.sinks[${index}] was given up: ${attempt.problem}`,
        );
      await sleep(Math.max(RETRY_MS, attempt.retryAfterMs), this.#signal);
    }
  }
}
