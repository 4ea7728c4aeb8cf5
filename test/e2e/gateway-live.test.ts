import { once } from "node:events";
import { chmodSync } from "node:fs";
import { connect } from "node:net";
import { expect, onTestFinished, test } from "vitest";
import { needProgram, needRoot } from "../support/programs.ts";
import { Project } from "../support/project.ts";
import { until } from "../support/until.ts";

const PINGER = `
  await fetch(process.env.HEARTWOOD_PING_URL + "/busy/3m");
  setInterval(() => {}, 1000);
`;

test("all five services answer as JSON, and a ping URL makes a child ready", async () => {
  const project = await Project.start(
    {
      children: { web: { command: [process.execPath, "pinger.mjs"], ready: "heartbeat", heartbeat: true } },
      worker_pools: { outside: {} },
    },
    { "pinger.mjs": PINGER },
  );
  const call = async (method, body = {}) => {
    const response = await fetch(`http://${project.address("gateway", "http")}/heartwood.${method}`, {
      method: "POST",
      headers: { "content-type": "application/json", authorization: `Bearer ${project.token}` },
      body: JSON.stringify(body),
    });
    return { status: response.status, ...(await response.json()) };
  };
  await project.untilState("web", "running");
  const { senders } = await call("heartbeat.v1.HeartbeatService/ListHeartbeats");
  expect(senders).toMatchObject([{ path: "web", last: { busySeconds: expect.closeTo(180, -2) } }]);
  await until(
    "the pool is listed",
    async () => (await call("pool.v1.PoolService/ListPools")).pools[0].name === "outside",
  );
  await until(
    "the restart-manager answers",
    async () => (await call("restart.v1.RestartService/ListHistories")).status === 200,
  );
  expect(
    await call("router.v1.RouterService/SendCommand", { target: "web", command: "go", timeout: "0.05s" }),
  ).toMatchObject({
    code: "deadline_exceeded",
    message: expect.stringContaining("not taking commands"),
  });
  expect(await call("supervisor.v1.SupervisorService/StopChild", { path: "web" })).toMatchObject({
    children: [{ path: "web", state: "CHILD_STATE_STOPPED" }],
  });
});

test("a child that runs as another user can beat over the local socket", async (context) => {
  needRoot(context);
  needProgram(context, "perl");
  const beat = `
    use IO::Socket::UNIX;
    my $socket = IO::Socket::UNIX->new(Peer => $ENV{HEARTWOOD_SOCKET}) or die $!;
    print $socket pack("V/a*", $_) for qq({"token": "$ENV{HEARTWOOD_TOKEN}"}), '{"type": "HEARTBEAT"}';
    sleep;`;
  const project = await Project.create(
    { children: { guest: { command: ["perl", "beat.pl"], user: "nobody", ready: "heartbeat" } } },
    { "beat.pl": beat },
  );
  chmodSync(project.folder, 0o755);
  await project.up();
  expect(await project.untilState("guest", "running")).toMatchObject({ restarts: 0 });
});

test("a ping that is repeated on one connection counts and is answered alike, until its child is removed", async () => {
  const child = { command: 'echo "$HEARTWOOD_PING_URL" > url; exec sleep 1000' };
  const project = await Project.start({ children: { child, other: { command: ["sleep", "1000"] } } });
  await until("the child has told its URL", () => project.read("url").endsWith("\n"));
  const { host, hostname, port, pathname } = new URL(project.read("url").trim());
  const socket = connect(Number(port), hostname);
  onTestFinished(() => socket.destroy());
  const ping = async () => {
    socket.write(`GET ${pathname} HTTP/1.1\r\nHost: ${host}\r\n\r\n`);
    return String(await once(socket, "data")).replace(/^Date: .* GMT/m, "Date");
  };
  const first = await ping();
  for (let count = 1; count < 6; count++) expect(await ping()).toBe(first);
  expect(await project.metrics("gateway")).toContain('heartwood_gateway_heartbeats_total{via="ping"} 6');

  project.write("heartwood.yaml", 'children: {other: {command: [sleep, "1000"]}}');
  await project.ok("reload");
  await until("the ping is refused", async () => (await ping()).startsWith("HTTP/1.1 401"));
});
