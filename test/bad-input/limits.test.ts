import { once } from "node:events";
import { connect as connectHttp2 } from "node:http2";
import { connect, createServer } from "node:net";
import { expect, onTestFinished, test } from "vitest";
import { ConnectionLimiter, peerOf } from "../../lib/rpc/connection-limiter.ts";
import { Status } from "../../lib/rpc/errors.ts";
import { matchesAny } from "../../services/supervisor/runs/probes/match.ts";
import { GatewayRig } from "../support/gateway.ts";
import { until } from "../support/until.ts";

test("the oldest stranger makes room for a newcomer, and the known stay", async () => {
  const server = createServer().listen(0, "127.0.0.1");
  await once(server, "listening");
  const over = new AbortController();
  const limiter = new ConnectionLimiter({ anonymous: 2, authenticated: 1 });
  limiter.watch(server.address().port, over.signal);
  const accepted = [];
  onTestFinished(() => {
    over.abort();
    server.close();
    for (const socket of accepted) socket.destroy();
  });
  for (const hasToken of [false, true, true, false, false]) {
    connect(server.address().port, "127.0.0.1").on("error", () => {});
    accepted.push(...(await once(server, "connection")));
    if (hasToken) limiter.markAuthenticated(peerOf(accepted.at(-1)));
  }
  // The third had a token, but there was no room among the known.
  expect(accepted.map((socket) => socket.destroyed)).toEqual([true, false, true, false, false]);
});

test("a message past 16 MB is refused, and a connection is told how many streams it may have", async () => {
  const rig = await GatewayRig.start();
  const request = { topic: "a", data: { a: "x".repeat(16 * 1024 ** 2) } };
  await expect(rig.router.publish(request, { deadlineMs: 60_000 })).rejects.toMatchObject({
    code: Status.RESOURCE_EXHAUSTED,
  });
  const response = await fetch(`${rig.url}/heartwood.router.v1.RouterService/Publish`, {
    method: "POST",
    headers: { authorization: `Bearer ${rig.token()}`, "content-type": "application/json" },
    body: JSON.stringify(request),
  });
  expect(await response.json()).toMatchObject({ code: "resource_exhausted" });

  const session = connectHttp2(`http://127.0.0.1:${rig.endpoints.basePort + 5}`).on("error", () => {});
  onTestFinished(() => session.destroy());
  await until("the limit is sent", () => session.remoteSettings?.maxConcurrentStreams === 10_000);
});

test("a `ready.log` pattern that backtracks without end is given up", () => {
  const line = `${"a".repeat(100)}!`;
  expect(matchesAny(/^(a+)+$/, [line])).toBeUndefined();
  expect(matchesAny(/a!$/, ["b", line])).toBe(true);
  expect(matchesAny(/c/, ["b", line])).toBe(false);
});
