import type { OutgoingHttpHeaders, ServerResponse } from "node:http";

/** Answers with plain text that no browser will take for anything else, and no cache will keep. */
export function sendText(
  response: ServerResponse,
  status: number,
  text: string,
  headers: OutgoingHttpHeaders = {},
): void {
  response
    .writeHead(status, {
      "content-type": "text/plain; charset=utf-8",
      "x-content-type-options": "nosniff",
      "cache-control": "no-store",
      // Without it the answer is sent in chunks, which takes longer.
      "content-length": Buffer.byteLength(text) + 1,
      ...headers,
    })
    .end(`${text}\n`);
}
