import { once } from "node:events";
import { connect, createServer } from "node:net";
import { expect, onTestFinished, test } from "vitest";
import { AcceptQueues } from "./accept-queues.ts";

test("the queues are empty only once every waiting connection has been accepted", async () => {
  const ended = new AbortController();
  const queues = new AcceptQueues(ended.signal);
  const accepted = [];
  const server = createServer((socket) => accepted.push(socket));
  await once(server.listen(0, "127.0.0.1"), "listening");
  const clients = Array.from({ length: 100 }, () => connect(server.address().port, "127.0.0.1"));
  onTestFinished(() => {
    ended.abort();
    for (const socket of [...clients, ...accepted]) socket.destroy();
    server.close();
  });

  await Promise.all(clients.map((client) => once(client, "connect")));
  await queues.untilEmpty();
  expect(accepted.length).toBe(100);
});
