import { randomBytes } from "node:crypto";
import { type JsonValue, toBinary } from "@bufbuild/protobuf";
import {
  type CommandMessage,
  CommandMessageSchema,
  HeartbeatMessageSchema,
  type IPCMessage,
  MessageType,
} from "../../../gen/openclaw/ipc/ipc_messages_pb.ts";
import type { Caller } from "../../../lib/access/tokens.ts";
import { formatDuration } from "../../../lib/config/units.ts";
import { turnOnCompilers } from "../../../lib/instance/compilers.ts";
import {
  errorMessage,
  type Failure,
  MAX_WINDOW,
  ROUTER,
  responseMessage,
  routerError,
} from "../../../lib/messages/protocol.ts";
import { RpcError } from "../../../lib/rpc/errors.ts";
import type { Service } from "../../../lib/service/service.ts";
import { type Addressed, type Effect, Mailboxes } from "../core/mailboxes.ts";
import type { Relay } from "../heartbeats/relay.ts";
import { ConfirmedCommands } from "./confirmed.ts";
import { Connection, fromRouter, sizeOf } from "./connection.ts";
import { Directory } from "./directory.ts";
import { type RouterMetrics, routerMetrics } from "./metrics.ts";
import { checkEnvelope, commandOf, payloadOf, replyOf, topicOf } from "./validate.ts";

export const MAX_CONNECTIONS = 10_000;

/** The commands that control a connection. `ping` does nothing: its answer shows that all before it was taken. */
const CONTROL_ARGUMENTS: ReadonlyMap<string, readonly string[]> = new Map([
  ["receive", ["window"]],
  ["subscribe", ["topic"]],
  ["unsubscribe", ["topic"]],
  ["ping", []],
]);

interface RoutedCommand extends Addressed {
  readonly message: IPCMessage;
  /** Who is waiting to hear of it, under which id of its own. Nobody, for a one-way command, which is stored. */
  readonly sender: { readonly connection: Connection; readonly id: string } | undefined;
  timer?: NodeJS.Timeout;
}

function routedOf(message: IPCMessage, sender?: RoutedCommand["sender"]): RoutedCommand {
  return { id: message.messageId, target: message.target, bytes: sizeOf(message), message, sender };
}

const staleRun = ({ path, run }: Connection): RpcError =>
  routerError("STALE_RUN", `run ${run} of ${path} is over, so it gets no more commands`);

/** Joins the connections to the mailboxes, the topics and the heartbeat relay, whatever their transport. */
export class Router {
  readonly #relay: Relay;
  readonly #directory: Directory;
  readonly #confirmed: ConfirmedCommands;
  readonly #metrics: RouterMetrics;
  readonly #mailboxes = new Mailboxes<RoutedCommand, Connection>();
  readonly #connections = new Set<Connection>();
  /** Keeps a reply to an earlier gateway's message from matching one of ours. */
  readonly #idPrefix = randomBytes(6).toString("hex");
  #lastId = 0;

  constructor(service: Service, relay: Relay) {
    this.#relay = relay;
    this.#directory = new Directory(service, (processes, asked) =>
      this.#apply(this.#mailboxes.learn(processes, asked)),
    );
    this.#metrics = routerMetrics(service.metrics, {
      connections: () => this.#connections.size,
      mail: () => this.#mailboxes.count,
    });
    this.#confirmed = new ConfirmedCommands(service, (message) => {
      this.#apply(this.#mailboxes.restore(routedOf(message)));
      this.#directory.outdate(message.target);
    });
    this.#confirmed.start();
  }

  /** Call it once every connection is closed. */
  close(): void {
    this.#confirmed.close();
  }

  connect(caller: Caller, signal: AbortSignal): Connection {
    if (this.#connections.size >= MAX_CONNECTIONS)
      throw routerError("TOO_MANY_CONNECTIONS", `the router already has ${MAX_CONNECTIONS} connections`);
    turnOnCompilers();
    const connection = new Connection(caller, signal);
    if (connection.signal.aborted) return connection;
    this.#connections.add(connection);
    connection.signal.addEventListener("abort", () => {
      this.#connections.delete(connection);
      this.#apply(this.#mailboxes.close(connection));
    });
    return connection;
  }

  /**
   * Takes one message. Wait for it before passing the connection's next, which keeps them in order.
   * A refusal is always answered, and success is when the message has an id. A reply is never answered.
   */
  async accept(from: Connection, message: IPCMessage, timeoutMs: number | null = null): Promise<void> {
    this.#metrics.messages.inc({ type: MessageType[message.type]?.toLowerCase() ?? "unknown" });
    if (message.type === MessageType.RESPONSE || message.type === MessageType.ERROR) {
      this.#apply(this.#mailboxes.answer(from, message.correlationId), () => ({
        ...replyOf(message, from.path),
        ...this.#stamp(from),
      }));
      return;
    }
    try {
      checkEnvelope(message);
      if (message.type === MessageType.COMMAND) await this.#command(from, message, timeoutMs);
      else if (message.type === MessageType.EVENT) this.#publish(from, message);
      else if (message.type === MessageType.HEARTBEAT) this.#beat(from, message);
      else throw routerError("BAD_MESSAGE", `${message.type} is not a MessageType`);
    } catch (error) {
      if (!(error instanceof RpcError)) throw error;
      this.refuse(from, message.messageId, error);
    }
  }

  refuse(to: Connection, messageId: string, failure: Failure): void {
    this.countError(failure.reason);
    to.send(fromRouter(errorMessage(messageId, failure)));
  }

  countError(reason: string): void {
    this.#metrics.errors.inc({ reason });
  }

  #confirm(to: Connection, { messageId }: IPCMessage, result: JsonValue = null): void {
    if (messageId !== "") to.send(fromRouter(responseMessage(messageId, result)));
  }

  /** Senders number their messages as they like, so what is passed on gets an id that is unique. */
  #stamp(from: Connection): Pick<IPCMessage, "messageId" | "source" | "timestamp"> {
    this.#lastId += 1;
    return {
      messageId: `${this.#idPrefix}-${this.#lastId}`,
      source: from.path,
      timestamp: BigInt(Date.now()),
    };
  }

  #beat(from: Connection, message: IPCMessage): void {
    if (!from.isChild) throw routerError("WRONG_SCOPE", "only a child's own token can send heartbeats");
    this.#relay.add(from, payloadOf(HeartbeatMessageSchema, message), "router");
    this.#confirm(from, message);
  }

  #publish(from: Connection, message: IPCMessage): void {
    const topic = topicOf(message);
    // A decoded payload is a view that would keep its whole network buffer alive.
    const event = {
      ...message,
      ...this.#stamp(from),
      correlationId: "",
      payload: new Uint8Array(message.payload),
    };
    let subscribers = 0;
    for (const connection of this.#connections) {
      if (!connection.follows(topic)) continue;
      if (connection.sendEvent(event)) subscribers += 1;
      else this.countError("EVENTS_DROPPED");
    }
    this.#confirm(from, message, { subscribers });
  }

  async #command(from: Connection, message: IPCMessage, givenMs: number | null): Promise<void> {
    const [command, timeoutMs] = commandOf(message, givenMs);
    const { target } = message;
    if (target === ROUTER) {
      await this.#control(from, command);
      return this.#confirm(from, message);
    }
    // The child may have been added since the last listing.
    if (!this.#mailboxes.has(target)) await this.#directory.refresh(target);
    if (!this.#mailboxes.has(target) && !this.#directory.everListed)
      throw routerError(
        "TREE_UNKNOWN",
        `the supervisor has not yet said whether "${target}" exists; try again`,
      );

    const payload = toBinary(CommandMessageSchema, command);
    const stamped = { ...message, ...this.#stamp(from), correlationId: "", payload };
    const routed = routedOf(stamped, timeoutMs > 0 ? { connection: from, id: message.messageId } : undefined);
    const refusal = this.#mailboxes.refusalOf(routed);
    if (refusal) throw routerError(refusal.reason, refusal.why);
    if (timeoutMs > 0) {
      const expire = (): void => this.#apply(this.#mailboxes.expire(routed, formatDuration(timeoutMs)));
      routed.timer = setTimeout(expire, timeoutMs).unref();
    } else {
      this.#confirmed.add(stamped, command.command);
      this.#confirm(from, message);
    }
    this.#apply(this.#mailboxes.post(routed));
  }

  async #control(from: Connection, { command, args }: CommandMessage): Promise<void> {
    const known = CONTROL_ARGUMENTS.get(command);
    if (!known)
      throw routerError(
        "UNKNOWN_COMMAND",
        `the commands of ${ROUTER} are ${[...CONTROL_ARGUMENTS.keys()].join(", ")}`,
      );
    const stray = Object.keys(args).find((name) => !known.includes(name));
    if (stray !== undefined) throw routerError("BAD_MESSAGE", `${command} has no argument "${stray}"`);
    if (command === "receive") await this.#receive(from, args.window ?? "1");
    else if (command === "subscribe") from.subscribe(args.topic ?? "");
    else if (command === "unsubscribe") from.unsubscribe(args.topic ?? "");
  }

  async #receive(from: Connection, windowText: string): Promise<void> {
    if (!from.isChild) throw routerError("WRONG_SCOPE", "only a child's own token has a mailbox");
    const window = Number(windowText);
    if (!/^\d+$/.test(windowText) || window > MAX_WINDOW)
      throw routerError("BAD_MESSAGE", `window must be a whole number from 0 to ${MAX_WINDOW}`);
    if (window > 0) {
      // Its successor may have started since the last listing.
      await this.#directory.refresh(from.path);
      if (this.#mailboxes.isStale(from)) throw staleRun(from);
    }
    if (!from.signal.aborted) this.#apply(this.#mailboxes.open(from, window));
  }

  /** `reply` makes the reply for an `answered` effect. */
  #apply(effects: readonly Effect<RoutedCommand, Connection>[], reply?: () => IPCMessage): void {
    for (const effect of effects) {
      if (effect.kind === "outdated") {
        this.refuse(effect.receiver, "", staleRun(effect.receiver));
        continue;
      }
      const { id, message, sender, timer } = effect.command;
      if (effect.kind === "deliver") {
        if (!sender) this.#confirmed.noteDelivered(id);
        effect.receiver.send(message);
        continue;
      }
      clearTimeout(timer);
      if (effect.kind === "answered") {
        if (!reply) continue;
        if (sender)
          sender.connection.send({ ...reply(), target: sender.connection.path, correlationId: sender.id });
        else this.#confirmed.noteAnswered(id, reply());
      } else if (sender)
        this.refuse(sender.connection, sender.id, { reason: effect.reason, message: effect.why });
      else {
        this.countError(effect.reason);
        this.#confirmed.noteFailed(id, effect.reason);
      }
    }
  }
}
