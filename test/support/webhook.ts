import { once } from "node:events";
import { createServer } from "node:http";
import { text } from "node:stream/consumers";
import { onTestFinished } from "vitest";

/** A real receiver. It answers with the `statuses` first, and after them with 204. */
export async function receiver(port, statuses = []) {
  const requests = [];
  const server = createServer(async (request, response) => {
    const body = await text(request);
    const status = statuses.shift() ?? 204;
    requests.push({ ...JSON.parse(body), body, status, url: request.url, headers: request.headers });
    response.writeHead(status).end();
  });
  await once(server.listen(port, "127.0.0.1"), "listening");
  onTestFinished(() => server.close().closeAllConnections());
  const taken = () => requests.filter(({ status }) => status === 204);
  return { requests, taken, story: () => taken().map(({ event, incident }) => `${event} ${incident.path}`) };
}
