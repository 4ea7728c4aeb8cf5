import { once } from "node:events";
import { createServer } from "node:http";
import { onTestFinished } from "vitest";

const REPLY = {
  content: [{ type: "text", text: "hello" }],
  choices: [{ message: { role: "assistant", content: "hello" } }],
};

/**
 * A model API on loopback that both SDKs can call. `refuse` returns the status and headers for a call that it
 * turns away. `statuses` lists what each call was answered with.
 */
export async function startModelApi(refuse) {
  const api = { statuses: [] };
  const server = createServer((request, response) => {
    request.resume();
    const [status = 200, headers = {}] = refuse() ?? [];
    api.statuses.push(status);
    response.writeHead(status, { "content-type": "application/json", ...headers });
    response.end(JSON.stringify(status === 200 ? REPLY : { error: { message: "not now" } }));
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  onTestFinished(() => server.close().closeAllConnections());
  return Object.assign(api, { url: `http://127.0.0.1:${server.address().port}` });
}

/** For `startModelApi`: allows this many calls in any second. */
export function perSecond(most, headers = { "retry-after": "1" }) {
  const timesMs = [];
  return () => {
    if (performance.now() - (timesMs.at(-most) ?? Number.NEGATIVE_INFINITY) < 1000) return [429, headers];
    timesMs.push(performance.now());
  };
}
