import { once } from "node:events";
import type { Socket } from "node:net";
import type { JsonObject } from "@bufbuild/protobuf";
import type { IPCMessage } from "../../../gen/openclaw/ipc/ipc_messages_pb.ts";
import { childController } from "../../../lib/async/wait.ts";
import {
  errorMessage,
  MAX_PAYLOAD_BYTES,
  responseMessage,
  routerError,
} from "../../../lib/messages/protocol.ts";
import { RpcError, Status } from "../../../lib/rpc/errors.ts";
import type { Service } from "../../../lib/service/service.ts";
import { encodeFrame, FrameReader, OversizedFrame } from "../core/frames.ts";
import { type Connection, fromRouter } from "./connection.ts";
import { envelopeFromJson, messageToJson, parseObject, payloadFromJson } from "./json.ts";
import type { Router } from "./router.ts";

/** Any local user can connect, so a client with no token yet gets small limits on size and time. */
const GREETING_BYTES = 4096;
const GREETING_MS = 10_000;
/** How long a client that is being closed has to read why. */
const LINGER_MS = 1000;

const noToken = (): RpcError =>
  new RpcError(
    Status.UNAUTHENTICATED,
    "NO_TOKEN",
    'the first frame must be {"token": "…"}, and nothing else',
  );

/** Serves one client of the local socket. Whatever goes wrong with it ends only its own connection. */
export class SocketClient {
  readonly #socket: Socket;
  readonly #service: Service;
  readonly #router: Router;
  readonly #over: AbortController;
  readonly #frames = new FrameReader(GREETING_BYTES);
  #connection: Connection | undefined;
  #timer: NodeJS.Timeout;

  constructor(socket: Socket, service: Service, router: Router) {
    this.#socket = socket;
    this.#service = service;
    this.#router = router;
    this.#over = childController(service.signal);
    this.#timer = setTimeout(() => this.#end(noToken()), GREETING_MS);
    this.#over.signal.addEventListener("abort", () => socket.destroy());
    // The reading loop sees each error too.
    socket.on("error", () => {});
  }

  /** Resolves when the client is gone. It never rejects. */
  async serve(): Promise<void> {
    try {
      for await (const chunk of this.#socket.iterator({ destroyOnReturn: false })) {
        // What follows a bad frame is read and dropped, or the client might get a reset in place of the reason.
        if (!this.#socket.writableEnded) await this.#read(chunk).catch((error) => this.#end(error));
      }
      // The client has only stopped writing, perhaps: let the answers that are ready go out.
      await new Promise(setImmediate);
    } catch {
      // A broken socket is one more way to leave.
    } finally {
      clearTimeout(this.#timer);
      this.#over.abort();
    }
  }

  async #read(chunk: Buffer): Promise<void> {
    for (const frame of this.#frames.read(chunk)) {
      // Its token may have been refused while the frame before was being passed on.
      if (this.#socket.writableEnded) return;
      if (this.#connection) await this.#pass(this.#connection, parseObject(frame));
      else this.#greet(parseObject(frame));
    }
  }

  #greet({ token, ...rest }: JsonObject): void {
    if (typeof token !== "string" || Object.keys(rest).length > 0) throw noToken();
    const { authority } = this.#service;
    const holder = authority.authorize(`Bearer ${token}`, ["child"], "the router");
    clearTimeout(this.#timer);
    this.#frames.limitBytes = MAX_PAYLOAD_BYTES;
    const connection = this.#router.connect(holder.caller, this.#over.signal);
    this.#connection = connection;
    authority.watch(holder, this.#over.signal, (refusal) => this.#end(refusal));
    this.#write(fromRouter(responseMessage("", { name: connection.path })));
    this.#writeAll(connection).catch((error) => this.#end(error));
  }

  async #pass(connection: Connection, json: JsonObject): Promise<void> {
    const message = envelopeFromJson(json);
    try {
      message.payload = payloadFromJson(message.type, json.payload);
    } catch (error) {
      if (!(error instanceof RpcError)) throw error;
      return this.#router.refuse(connection, message.messageId, error);
    }
    await this.#router.accept(connection, message);
  }

  #write(message: IPCMessage): boolean {
    return this.#socket.write(encodeFrame(messageToJson(message)));
  }

  async #writeAll(connection: Connection): Promise<void> {
    for await (const message of connection.outgoing()) {
      if (!this.#write(message))
        await once(this.#socket, "drain", { signal: connection.signal }).catch(() => {});
    }
  }

  /** Says why, and hangs up. */
  #end(error: unknown): void {
    this.#connection?.close();
    if (!this.#socket.writable) return;
    const failure = error instanceof OversizedFrame ? routerError("TOO_LARGE", error.message) : error;
    if (failure instanceof RpcError) {
      this.#router.countError(failure.reason);
      this.#write(fromRouter(errorMessage("", failure)));
    } else this.#service.log.error({ err: error }, "a connection to the local socket failed");
    this.#socket.end();
    clearTimeout(this.#timer);
    this.#timer = setTimeout(() => this.#over.abort(), LINGER_MS);
  }
}
