import { once } from "node:events";
import { request } from "node:http";
import { connect, createServer } from "node:net";
import { createClient } from "@connectrpc/connect";
import { createConnectTransport } from "@connectrpc/connect-node";
import { describe, expect, onTestFinished, test } from "vitest";
import { SupervisorService } from "../../gen/heartwood/supervisor/v1/supervisor_pb.ts";
import { Notifier } from "../../lib/async/notifier.ts";
import { sleep } from "../../lib/async/wait.ts";
import { CONNECTION_LIMITS } from "../../lib/rpc/connection-limiter.ts";
import { RpcError, Status } from "../../lib/rpc/errors.ts";
import { GatewayRig } from "../support/gateway.ts";
import { until } from "../support/until.ts";

async function call(rig, method, body, token, headers = {}) {
  const response = await fetch(`${rig.url}/heartwood.supervisor.v1.SupervisorService/${method}`, {
    method: "POST",
    headers: {
      "content-type": "application/json",
      ...(token && { authorization: `Bearer ${token}` }),
      ...headers,
    },
    body: JSON.stringify(body),
  });
  return {
    status: response.status,
    reason: response.headers.get("heartwood-reason"),
    body: await response.json(),
  };
}

/** The gateway's breaker opened while the stand-in was not there. */
async function withSupervisor(handlers) {
  const rig = await GatewayRig.start({ supervisor: false });
  await rig.startSupervisor(handlers);
  await until(
    "calls get through",
    async () => (await call(rig, "ListChildren", {}, rig.token())).status === 200,
  );
  return rig;
}

describe("Connect", () => {
  test("a call is made with its caller's token, and never with the gateway's", async () => {
    const rig = await withSupervisor({ stopChild: () => ({}) });
    rig.list("web");
    const read = rig.token({ scope: "read" });
    expect((await call(rig, "ListChildren", {}, read)).body.children).toMatchObject([
      { path: "web", state: "CHILD_STATE_RUNNING", restarts: 0 },
    ]);
    expect(await call(rig, "StopChild", {}, rig.token())).toMatchObject({ status: 200 });
    expect(await call(rig, "StopChild", {}, read)).toMatchObject({ status: 403, reason: "WRONG_SCOPE" });
    expect(await call(rig, "StopChild", {})).toMatchObject({
      status: 401,
      body: { code: "unauthenticated" },
    });
    expect(await call(rig, "StopChild", {}, "hw1.x.y")).toMatchObject({ status: 401, reason: "BAD_TOKEN" });
    const ping = rig.token({ scope: "ping", path: "web", run: 1 });
    expect(await call(rig, "ListChildren", {}, ping)).toMatchObject({ status: 403 });
    await rig.untilMetric('heartwood_gateway_calls_total{service="supervisor",code="UNAUTHENTICATED"} 2');
  });

  test("an error keeps its code, message and reason, and a bad request says what is wrong", async () => {
    const rig = await withSupervisor({
      stopChild: () => Promise.reject(new RpcError(Status.NOT_FOUND, "NO_SUCH_CHILD", "no “wéb”")),
    });
    expect(await call(rig, "StopChild", {}, rig.token())).toEqual({
      status: 404,
      reason: "NO_SUCH_CHILD",
      body: { code: "not_found", message: "no “wéb”" },
    });
    expect((await call(rig, "StopChild", { paht: "web" }, rig.token())).body).toMatchObject({
      code: "invalid_argument",
      message: expect.stringContaining("paht"),
    });
    const form = await fetch(`${rig.url}/any`, {
      method: "POST",
      headers: { "content-type": "application/x-www-form-urlencoded" },
    });
    expect([form.status, await form.text()]).toEqual([415, expect.stringContaining("application/json")]);
  });

  test("a service that is down is unavailable, but no token is still unauthenticated", async () => {
    const rig = await GatewayRig.start({ supervisor: false });
    expect((await call(rig, "ListChildren", {}, rig.token())).body.code).toBe("unavailable");
    expect((await call(rig, "ListChildren", {})).body.code).toBe("unauthenticated");
  });

  test("a call outlasts the usual deadline while its service lives, and not when it is hung", async () => {
    const slow = await withSupervisor({ stopChild: () => sleep(6500).then(() => ({})) });
    const hung = await GatewayRig.start({ supervisor: false });
    const mute = createServer((socket) => socket.on("error", () => {}).resume());
    onTestFinished(() => void mute.close());
    await once(mute.listen(hung.endpoints.basePort + 3, "127.0.0.1"), "listening");
    const [stopped, listed] = await Promise.all([
      call(slow, "StopChild", {}, slow.token()),
      call(hung, "../heartwood.restart.v1.RestartService/ListHistories", {}, hung.token()),
    ]);
    expect(stopped.status).toBe(200);
    expect(listed).toMatchObject({ reason: "TIMED_OUT", body: { code: "deadline_exceeded" } });
  });

  test("a caller's own deadline ends its call, and never opens the shared breaker", async () => {
    const rig = await withSupervisor({
      stopChild: (_, { signal }) => new Notifier().wait(signal).then(() => ({})),
    });
    for (let attempt = 0; attempt < 6; attempt++) {
      const { body } = await call(rig, "StopChild", {}, rig.token(), { "connect-timeout-ms": "20" });
      expect(body.code).toBe("deadline_exceeded");
    }
    expect(await rig.metrics()).toContain('heartwood_breaker_state{peer="supervisor",state="closed"} 1');
  });

  test("a stream is passed on as it comes, and ends at the service when its reader leaves", async () => {
    let ended = false;
    const rig = await withSupervisor({
      async *readLogs(_, { signal }) {
        yield { lines: [{ path: "web" }] };
        await new Notifier().wait(signal);
        ended = true;
      },
    });
    const transport = createConnectTransport({
      baseUrl: rig.url,
      httpVersion: "1.1",
      useBinaryFormat: false,
    });
    const reader = new AbortController();
    const options = { headers: { authorization: `Bearer ${rig.token()}` }, signal: reader.signal };
    const logs = createClient(SupervisorService, transport).readLogs({}, options)[Symbol.asyncIterator]();
    expect((await logs.next()).value.lines).toMatchObject([{ path: "web" }]);
    expect(ended).toBe(false);
    reader.abort();
    await until("the service sees the end", () => ended);
  });
});

test("a request from another site's page is refused on every route", async () => {
  const rig = await GatewayRig.start();
  const statusOf = async (path, headers) => {
    const [response] = await once(request(`${rig.url}${path}`, { headers }).end(), "response");
    return response.resume().statusCode;
  };
  const ping = `/ping/${rig.token({ scope: "ping", path: "web", run: 1 })}`;
  for (const path of ["/", "/metrics", ping, "/heartwood.router.v1.RouterService/Publish"]) {
    expect(await statusOf(path, { host: "rebound.example" })).toBe(403);
    expect(await statusOf(path, { host: "localhost:99999" })).toBe(403);
    expect(await statusOf(path, { origin: "http://other.example" })).toBe(403);
  }
  expect(await statusOf("/", { origin: rig.url })).toBe(200);
  expect(await statusOf("/nothing", {})).toBe(404);
  expect(await (await fetch(rig.url)).text()).toContain("heartwood.pool.v1.PoolService");
});

describe("pings", () => {
  const pingUrl = (rig, run = 1) => `${rig.url}/ping/${rig.token({ scope: "ping", path: "web", run })}`;
  const beatsOf = (rig) => rig.relayed.flatMap(({ beats }) => beats);
  const probed = async (rig, probe) => {
    rig.probe(probe);
    await until("the probe is answered", () => rig.relayed.some((request) => request.probe === probe));
  };

  test("each is relayed as its run's, ahead of the answer to a later probe", async () => {
    const rig = await GatewayRig.start();
    await rig.startCollector();
    for (const [index, method] of ["GET", "POST", "HEAD"].entries()) {
      expect(
        (await fetch(`${pingUrl(rig, index + 1)}${index === 1 ? "/?x=1" : ""}`, { method })).status,
      ).toBe(200);
      await probed(rig, index + 1);
      expect(beatsOf(rig).at(-1)).toMatchObject({ path: "web", run: index + 1 });
      expect(beatsOf(rig).at(-1).heartbeat).toBeUndefined();
    }
    await fetch(`${pingUrl(rig)}/busy/3m`);
    await probed(rig, 4);
    expect(beatsOf(rig)).toHaveLength(4);
    expect(beatsOf(rig).at(-1).heartbeat.busySeconds).toBeCloseTo(180, -1);
  });

  test("a connection that has brought one is not closed to make room for strangers", async () => {
    const rig = await GatewayRig.start();
    const { hostname, port, pathname } = new URL(pingUrl(rig));
    const sockets = [];
    onTestFinished(() => {
      for (const socket of sockets) socket.destroy();
    });
    const open = async () => {
      const socket = connect(Number(port), hostname).on("error", () => {});
      sockets.push(socket.resume());
      await once(socket, "connect");
      return socket;
    };
    const sender = await open();
    const ping = async () => {
      const before = sender.bytesRead;
      sender.write(`HEAD ${pathname} HTTP/1.1\r\nHost: ${hostname}\r\n\r\n`);
      await until("the ping is answered or lost", () => sender.bytesRead > before || sender.closed);
      expect(sender.closed).toBe(false);
    };
    await ping();
    const oldest = await open();
    for (let count = 0; count < CONNECTION_LIMITS.anonymous; count++) {
      await open();
      // An idle connection is closed in any case.
      if (count % 100 === 0) await ping();
    }
    await until("the oldest stranger is sent away", () => oldest.closed);
    await ping();
  });

  test("the forms of Healthchecks are heartbeats, but for /log, and a failure is a degraded one", async () => {
    const rig = await GatewayRig.start();
    for (const [run, form] of ["start", "0", "fail", "255", "log"].entries())
      expect(
        (await fetch(`${pingUrl(rig, run + 1)}/${form}?rid=1`, { method: "POST", body: "text" })).status,
      ).toBe(200);
    expect((await fetch(`${pingUrl(rig)}/256`)).status).toBe(404);
    await rig.startCollector();
    await probed(rig, 1);
    expect(beatsOf(rig).map(({ heartbeat }) => heartbeat.health)).toEqual(["", "", "degraded", "degraded"]);
  });

  test("one that is not valid says why, and is no heartbeat", async () => {
    const rig = await GatewayRig.start();
    const statusOf = async (url, method) => (await fetch(url, { method })).status;
    expect(await statusOf(`${rig.url}/ping/nonsense`)).toBe(401);
    expect(await statusOf(`${rig.url}/ping/${rig.token({ scope: "child", path: "web", run: 1 })}`)).toBe(401);
    expect(await statusOf(`${pingUrl(rig)}/busy/soon`)).toBe(400);
    expect(await statusOf(`${pingUrl(rig)}/busy`)).toBe(400);
    expect(await statusOf(`${pingUrl(rig)}/other`)).toBe(404);
    expect(await statusOf(pingUrl(rig), "DELETE")).toBe(405);
    expect(await rig.metrics()).toContain("heartwood_gateway_heartbeats_held 0");
  });

  test("while the collector is away they succeed, and each run's latest is relayed later", async () => {
    const rig = await GatewayRig.start();
    for (const url of [`${pingUrl(rig, 1)}/busy/1h`, pingUrl(rig, 1), `${pingUrl(rig, 2)}/busy/1h`])
      expect((await fetch(url)).status).toBe(200);
    expect(await rig.metrics()).toContain("heartwood_gateway_heartbeats_held 2");
    await rig.startCollector();
    await probed(rig, 1);
    expect(beatsOf(rig).map(({ run, heartbeat }) => [run, heartbeat?.busySeconds > 3500])).toEqual([
      [1, false],
      [2, true],
    ]);

    // A new collector hears of the run that is still busy, with what is left of its time.
    await probed(rig, 2);
    await rig.collector.close();
    rig.relayed = [];
    await rig.startCollector();
    await probed(rig, 3);
    expect(beatsOf(rig).map(({ run }) => run)).toEqual([2]);
    expect(beatsOf(rig)[0].heartbeat.busySeconds).toBeLessThan(3600);
  });
});
