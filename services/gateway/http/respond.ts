import type { OutgoingHttpHeaders, ServerResponse } from "node:http";
import { KEEP_ALIVE_MS } from "../../../lib/http/server.ts";

const TEXT_HEADERS = {
  "content-type": "text/plain; charset=utf-8",
  "x-content-type-options": "nosniff",
  "cache-control": "no-store",
};
const OK = "OK\n";
/** Some clients close an idle connection within seconds, unless they are told how long it is sure to be kept. */
const OK_HEADERS = {
  ...TEXT_HEADERS,
  "content-length": `${OK.length}`,
  "keep-alive": `timeout=${KEEP_ALIVE_MS / 1000 - 1}`,
};
const OK_LINES = Object.entries(OK_HEADERS)
  .map(([name, value]) => `${name}: ${value}\r\n`)
  .join("");

/** Answers a heartbeat. It is `sendText` with all worked out beforehand, since thousands may come each second. */
export function sendOk(response: ServerResponse): void {
  response.writeHead(200, OK_HEADERS).end(OK, "latin1");
}

/** The whole response that `sendOk` gives at that time to a GET on a connection that stays open. */
export function okBytes(date: Date): Buffer {
  return Buffer.from(
    `HTTP/1.1 200 OK\r\n${OK_LINES}Date: ${date.toUTCString()}\r\nConnection: keep-alive\r\n\r\n${OK}`,
  );
}

/** Answers with plain text that no browser will take for anything else, and no cache will keep. */
export function sendText(
  response: ServerResponse,
  status: number,
  text: string,
  headers: OutgoingHttpHeaders = {},
): void {
  response
    .writeHead(status, {
      ...TEXT_HEADERS,
      // Without it the answer is sent in chunks, which takes longer.
      "content-length": Buffer.byteLength(text) + 1,
      ...headers,
    })
    .end(`${text}\n`);
}
