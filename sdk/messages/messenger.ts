import { fromBinary, type JsonValue } from "@bufbuild/protobuf";
import {
  CommandMessageSchema,
  EventMessageSchema,
  type IPCMessage,
  MessageType,
} from "../../gen/openclaw/ipc/ipc_messages_pb.ts";
import { Notifier } from "../../lib/async/notifier.ts";
import { MAX_TIMER_MS } from "../../lib/async/wait.ts";
import { messageOf } from "../../lib/errors.ts";
import {
  checkPayloadSize,
  commandMessage,
  DEFAULT_REPLY_TIMEOUT_MS,
  errorMessage,
  errorOf,
  eventMessage,
  type Fields,
  failureOf,
  ROUTER,
  responseMessage,
} from "../../lib/messages/protocol.ts";
import { matchesTopic, patternProblem } from "../../lib/messages/topics.ts";
import type { Peer } from "../../lib/rpc/client.ts";
import { checkFunction, checkName, invalid } from "../options.ts";
import { notSupervised, type Report } from "../problems.ts";
import { RouterStream } from "./router-stream.ts";

/** Neither starting nor stopping waits longer than this for a gateway that does not answer. */
const SYNC_MS = 2000;
const MAX_ERROR_CHARACTERS = 4000;

/** What it returns is the reply, as JSON. What it throws fails the request with COMMAND_FAILED. */
export type CommandHandler = (args: Fields, context: { readonly source: string }) => unknown;
export type EventHandler = (
  data: Fields,
  context: { readonly source: string; readonly topic: string },
) => unknown;

function checkFields(name: string, fields: Fields): Fields {
  if (typeof fields !== "object" || fields === null) throw invalid(name, "an object of strings", fields);
  for (const [key, value] of Object.entries(fields))
    if (typeof value !== "string") throw invalid(`${name}.${key}`, "a string", value);
  return fields;
}

/** A program's commands and events. While it has a handler it is a server, and keeps the program alive. */
export class Messenger {
  readonly #stream: RouterStream | undefined;
  readonly #window: number;
  readonly #report: Report;
  readonly #commands = new Map<string, CommandHandler>();
  readonly #subscriptions = new Set<{ readonly pattern: string; readonly handler: EventHandler }>();
  readonly #finished = new Notifier();
  #taken = 0;
  #answered = 0;
  #draining = false;
  #keepAlive: NodeJS.Timeout | undefined;

  /** There is no gateway outside Heartwood. */
  constructor(gateway: Peer | undefined, window: number, report: Report) {
    this.#window = window;
    this.#report = report;
    this.#stream =
      gateway &&
      new RouterStream(gateway, {
        isListening: () => this.#hasHandlers || this.#inHand > 0,
        firstMessages: () => [
          ...(this.#commands.size > 0 ? [this.#receiveMessage()] : []),
          ...[...this.#subscriptions].map(({ pattern }) =>
            commandMessage(ROUTER, "subscribe", { topic: pattern }),
          ),
        ],
        receive: (message) =>
          void this.#receive(message).catch((error) => report("a message was lost", error)),
        report,
      });
  }

  get #hasHandlers(): boolean {
    return this.#commands.size + this.#subscriptions.size > 0;
  }

  get #inHand(): number {
    return this.#taken - this.#answered;
  }

  onCommand(command: string, handler: CommandHandler): () => void {
    checkFunction("a command's handler", handler);
    if (this.#commands.has(checkName("command", command)))
      throw new TypeError(`"${command}" already has a handler`);
    if (this.#draining) return () => {};
    this.#commands.set(command, handler);
    this.#changed(this.#commands.size === 1 ? this.#receiveMessage() : undefined);
    return () => {
      if (this.#commands.get(command) !== handler) return;
      this.#commands.delete(command);
      this.#changed(this.#commands.size === 0 ? this.#receiveMessage() : undefined);
    };
  }

  /** The handler must not throw. An EventGate's does not. */
  onEvent(pattern: string, handler: EventHandler): () => void {
    const problem = patternProblem(checkName("topic", pattern));
    if (problem) throw new TypeError(problem);
    if (this.#draining) return () => {};
    const subscription = { pattern, handler };
    this.#subscriptions.add(subscription);
    this.#changed(commandMessage(ROUTER, "subscribe", { topic: pattern }));
    return () => {
      this.#subscriptions.delete(subscription);
      const shared = [...this.#subscriptions].some((other) => other.pattern === pattern);
      this.#changed(shared ? undefined : commandMessage(ROUTER, "unsubscribe", { topic: pattern }));
    };
  }

  /** With a timeout it waits for the reply, and with none only until the command is in the mailbox. */
  async command(target: string, command: string, args: Fields, timeoutMs?: number): Promise<JsonValue> {
    const message = commandMessage(
      checkName("target", target),
      checkName("command", command),
      checkFields("args", args),
    );
    if (!this.#stream) throw notSupervised("sending a command");
    return this.#stream.ask(message, timeoutMs ?? DEFAULT_REPLY_TIMEOUT_MS, timeoutMs !== undefined);
  }

  async publish(topic: string, data: Fields): Promise<number> {
    const message = eventMessage(checkName("topic", topic), checkFields("data", data));
    if (!this.#stream) return 0;
    return ((await this.#stream.ask(message, DEFAULT_REPLY_TIMEOUT_MS)) as { subscribers: number })
      .subscribers;
  }

  /** Resolves once the router knows of every handler, or has had its chance to. */
  async settle(): Promise<void> {
    if (this.#hasHandlers) await this.#sync();
  }

  /** Takes no more commands, so that they wait for the next run, and answers those that it has. */
  async drain(): Promise<void> {
    this.#draining = true;
    const hadCommands = this.#commands.size > 0 || this.#inHand > 0;
    this.#subscriptions.clear();
    if (hadCommands) {
      this.#stream?.tell(this.#receiveMessage());
      if (this.#stream?.isOpen) await this.#sync();
      await this.#finished.until(() => this.#inHand === 0);
      if (this.#stream?.isOpen) await this.#sync();
    }
    this.#commands.clear();
    this.#changed(undefined);
  }

  /** The router takes a stream's messages in order, so this answer confirms all that was sent before it. */
  async #sync(): Promise<void> {
    await this.#stream?.ask(commandMessage(ROUTER, "ping"), SYNC_MS).catch(() => {});
  }

  #receiveMessage(): IPCMessage {
    const takesMore = this.#commands.size > 0 && !this.#draining && this.#inHand <= this.#window;
    const window = takesMore ? this.#window : 0;
    return commandMessage(ROUTER, "receive", { window: String(window) });
  }

  #changed(news: IPCMessage | undefined): void {
    if (news) this.#stream?.tell(news);
    this.#stream?.update();
    // Outside Heartwood there is no stream to do this, and the program should last just as long.
    clearInterval(this.#keepAlive);
    if (!this.#stream && this.#hasHandlers) this.#keepAlive = setInterval(() => {}, MAX_TIMER_MS);
  }

  async #receive(message: IPCMessage): Promise<void> {
    if (message.type === MessageType.ERROR) this.#report("the router says", errorOf(failureOf(message)));
    else if (message.type === MessageType.EVENT) this.#dispatch(message);
    else if (message.type === MessageType.COMMAND) await this.#answer(message);
  }

  /**
   * The router frees a command's place when its sender times out or the stream breaks, though the handler
   * runs on. A command that comes in that place waits its turn here, and the rest are left in the mailbox.
   */
  async #answer(message: IPCMessage): Promise<void> {
    const turn = this.#taken++;
    if (this.#inHand === this.#window + 1) this.#stream?.tell(this.#receiveMessage());
    try {
      while (turn >= this.#answered + this.#window) await this.#finished.wait();
      const reply = await this.#carryOut(message);
      this.#stream?.tell(reply);
    } finally {
      this.#answered += 1;
      if (this.#inHand === this.#window) this.#stream?.tell(this.#receiveMessage());
      this.#stream?.update();
      this.#finished.notify();
    }
  }

  #dispatch({ payload, source }: IPCMessage): void {
    const { eventType: topic, data } = fromBinary(EventMessageSchema, payload);
    for (const { pattern, handler } of [...this.#subscriptions])
      if (matchesTopic(pattern, topic)) handler(data, { source, topic });
  }

  async #carryOut({ payload, source, messageId }: IPCMessage): Promise<IPCMessage> {
    const { command, args, timeoutSeconds } = fromBinary(CommandMessageSchema, payload);
    const handler = this.#commands.get(command);
    try {
      if (!handler)
        throw new Error(
          `there is no such command; the commands are ${[...this.#commands.keys()].join(", ")}`,
        );
      const result = await handler(args, { source });
      const reply = responseMessage(messageId, timeoutSeconds > 0 ? result : null);
      checkPayloadSize(reply);
      return reply;
    } catch (error) {
      // No sender waits for a one-way command, so nobody else would hear of it.
      if (timeoutSeconds === 0) this.#report(`the command "${command}" from ${source} failed`, error);
      const message = `${command}: ${messageOf(error)}`.slice(0, MAX_ERROR_CHARACTERS);
      return errorMessage(messageId, { reason: handler ? "COMMAND_FAILED" : "UNKNOWN_COMMAND", message });
    }
  }
}
