// Most of what a ping costs is Node.js's request and response objects. A sender that keeps its connection sends the same
// bytes every time, so those are answered without them. Nothing here parses HTTP: all other bytes go to Node.js's parser.
import type { IncomingMessage, ServerResponse } from "node:http";
import type { Socket } from "node:net";

/** One request is kept for each connection. */
const MAX_REQUEST_BYTES = 1024;

/** Acts on a request that has come again, and returns the whole response. Undefined leaves the request to the server. */
export type Repeat = () => Buffer | undefined;

/** The bytes of a request as clients usually write them. Undefined if it has a body, or needs more than one plain response. */
function bytesOf({ method, url, httpVersion, headers, rawHeaders }: IncomingMessage): string | undefined {
  const hasBody = (headers["content-length"] ?? "0") !== "0" || "transfer-encoding" in headers;
  if (httpVersion !== "1.1" || method === "HEAD" || hasBody || "expect" in headers || "upgrade" in headers)
    return undefined;
  const lines = rawHeaders.map((text, index) => (index % 2 === 0 ? `${text}: ` : `${text}\r\n`));
  return `${method} ${url} HTTP/1.1\r\n${lines.join("")}\r\n`;
}

/** Stands between one connection and the server's parser. */
class Shortcut {
  readonly #socket: Socket;
  readonly #parsers: ((chunk: Buffer) => void)[];
  /** The chunk that the parser had last, unless it is too long to keep. */
  #last: Buffer | undefined;
  /** Set while that chunk was one whole request, and the server owes no response. */
  #repeat: Repeat | undefined;

  constructor(socket: Socket) {
    this.#socket = socket;
    this.#parsers = socket.listeners("data") as ((chunk: Buffer) => void)[];
    socket.on("data", (chunk: Buffer) => this.#onData(chunk));
    for (const parse of this.#parsers) socket.off("data", parse);
  }

  /**
   * If the request is all of the chunk that it came in, the parser holds no part of another, and the same chunk again can
   * only be the same request. Responses end in order, so after this one none is owed.
   */
  learn(request: IncomingMessage, response: ServerResponse, repeat: Repeat): void {
    const chunk = this.#last;
    if (!chunk || chunk.toString("latin1") !== bytesOf(request)) return;
    response.once("finish", () => {
      if (this.#last === chunk) this.#repeat = repeat;
    });
  }

  #onData(chunk: Buffer): void {
    const socket = this.#socket;
    // The server knows how to hold back a client that does not read.
    const mayRepeat = this.#last?.equals(chunk) && socket.writable && socket.writableLength === 0;
    const answer = mayRepeat ? this.#repeat?.() : undefined;
    if (answer) {
      socket.write(answer);
      return;
    }
    this.#last = chunk.length <= MAX_REQUEST_BYTES ? chunk : undefined;
    this.#repeat = undefined;
    for (const parse of this.#parsers) parse(chunk);
  }
}

export class Repeats {
  /** Null for a connection that has brought one request so far. Many bring no more. */
  readonly #shortcuts = new WeakMap<Socket, Shortcut | null>();

  /** Lets `repeat` answer this request when it comes again on its connection. Call it while the request is being emitted. */
  allow(request: IncomingMessage, response: ServerResponse, repeat: Repeat): void {
    const { socket } = request;
    const shortcut = this.#shortcuts.get(socket);
    if (shortcut) shortcut.learn(request, response, repeat);
    else if (shortcut === undefined) this.#shortcuts.set(socket, null);
    else
      response.once("finish", () => {
        // Node.js reads a connection in another way once it has a listener, and cannot change over while it is paused.
        if (!this.#shortcuts.get(socket) && !socket.isPaused())
          this.#shortcuts.set(socket, new Shortcut(socket));
      });
  }
}
