import { fromBinary, toBinary } from "@bufbuild/protobuf";
import { LossReason } from "../../../gen/heartwood/supervisor/v1/messages_pb.ts";
import { SupervisorService } from "../../../gen/heartwood/supervisor/v1/supervisor_pb.ts";
import { type IPCMessage, IPCMessageSchema, MessageType } from "../../../gen/openclaw/ipc/ipc_messages_pb.ts";
import { Notifier } from "../../../lib/async/notifier.ts";
import { sleep } from "../../../lib/async/wait.ts";
import { messageOf } from "../../../lib/errors.ts";
import { failureOf, routerError } from "../../../lib/messages/protocol.ts";
import type { Service } from "../../../lib/service/service.ts";
import type { Undeliverable } from "../core/mailboxes.ts";
import { CommandStore } from "./command-store.ts";

/** Gathers a burst of losses into one event, so that they cannot crowd the journal. */
const REPORT_PAUSE_MS = 1000;
const NAME_CHARACTERS = 100;

/** Tracks the one-way commands that the router has confirmed: each is carried out, or an event says that it was not. */
export class ConfirmedCommands {
  readonly #service: Service;
  readonly #store: CommandStore;
  readonly #changed = new Notifier();
  #mayHaveNews = true;

  /** `onWaiting` is given each command that an earlier gateway confirmed and did not deliver, oldest first. */
  constructor(service: Service, onWaiting: (message: IPCMessage) => void) {
    this.#service = service;
    this.#store = new CommandStore(
      service.folder.database("gateway"),
      (bytes) => onWaiting(fromBinary(IPCMessageSchema, bytes)),
      () => service.startAfresh(),
    );
  }

  /** The gateway also carries heartbeats, so it goes on even if the store cannot be read. */
  start(): void {
    const problem = this.#store.recover();
    if (problem) this.#service.log.error(problem);
    this.#service.keepOpen("lost commands", this.#reporter(problem));
  }

  /** Throws an RpcError unless the command is stored. */
  add(message: IPCMessage, command: string): void {
    const { messageId: id, target: path, source } = message;
    try {
      const bytes = toBinary(IPCMessageSchema, message);
      this.#store.add({ id, path, source, command: command.slice(0, NAME_CHARACTERS), message: bytes });
    } catch (error) {
      throw routerError(
        "CANNOT_STORE",
        `the command was refused, because it cannot be stored: ${messageOf(error)}`,
      );
    }
  }

  /** Call it before the receiver is sent the command. */
  noteDelivered(id: string): void {
    this.#store.noteDelivered(id);
    if (this.#store.isBehind) this.#wake();
  }

  noteAnswered(id: string, reply: IPCMessage): void {
    if (reply.type === MessageType.RESPONSE) this.#store.remove(id);
    else {
      const isUnknown = failureOf(reply).reason === "UNKNOWN_COMMAND";
      this.#store.noteLost(id, isUnknown ? LossReason.UNKNOWN_COMMAND : LossReason.COMMAND_FAILED);
    }
    if (reply.type !== MessageType.RESPONSE || this.#store.isBehind) this.#wake();
  }

  noteFailed(id: string, reason: Undeliverable): void {
    // Our own end closes every connection. The next gateway reports what they had in hand.
    if (this.#service.signal.aborted) return;
    this.#store.noteLost(id, reason === "RECEIVER_GONE" ? LossReason.RECEIVER_GONE : LossReason.REMOVED);
    this.#wake();
  }

  close(): void {
    this.#store.close();
  }

  #wake(): void {
    this.#mayHaveNews = true;
    this.#changed.notify();
  }

  /** It throws while the supervisor is away or the disk is full, and is then run again. */
  #reporter(problem: string | undefined): (signal: AbortSignal) => Promise<void> {
    const supervisor = this.#service.peer("supervisor").client(SupervisorService);
    let storeProblem = problem;
    return async (signal) => {
      while (await this.#changed.until(() => this.#mayHaveNews, signal)) {
        const losses = this.#store.losses();
        if (losses.length === 0 && storeProblem === undefined) this.#mayHaveNews = false;
        else {
          await supervisor.recordLostCommands({ losses, storeProblem }, { signal });
          storeProblem = undefined;
          this.#store.noteRecorded(losses);
          await sleep(REPORT_PAUSE_MS, signal);
        }
      }
    };
  }
}
