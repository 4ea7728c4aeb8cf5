import { once } from "node:events";
import { connect } from "node:net";
import { expect, onTestFinished, test } from "vitest";
import { httpServer, KEEP_ALIVE_MS } from "./server.ts";

/** Sends one request and then shortens the connection's idle time. Resolves to all that came before the server closed the connection. */
async function exchange(routes) {
  const server = await httpServer(undefined, (request, response) => {
    expect(request.socket.timeout).toBe(KEEP_ALIVE_MS);
    request.socket.setTimeout(20);
    routes(request, response);
  });
  onTestFinished(() => server.close());
  await once(server.listen(0, "127.0.0.1"), "listening");
  const socket = connect(server.address().port, "127.0.0.1");
  socket.write("GET / HTTP/1.1\r\nHost: localhost\r\n\r\n");
  return (await socket.toArray()).join("");
}

test("a connection is kept after an answer, and closed once it is idle", async () => {
  expect(await exchange((_, response) => response.end("soon"))).toMatch(/Connection: keep-alive.*soon$/s);
});

test("an answer may take longer than the idle time, which begins again after it", async () => {
  const slowly = (request, response) =>
    request.socket.once("timeout", () => setImmediate(() => response.end("late")));
  expect(await exchange(slowly)).toMatch(/late$/);
});
