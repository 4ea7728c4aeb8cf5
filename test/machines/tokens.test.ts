import { rmSync } from "node:fs";
import { expect, onTestFinished, test } from "vitest";
import { HeartbeatService } from "../../gen/heartwood/heartbeat/v1/heartbeat_pb.ts";
import { PoolService } from "../../gen/heartwood/pool/v1/pool_pb.ts";
import { RestartService } from "../../gen/heartwood/restart/v1/restart_pb.ts";
import { RouterService } from "../../gen/heartwood/router/v1/router_pb.ts";
import { SupervisorService } from "../../gen/heartwood/supervisor/v1/supervisor_pb.ts";
import { signToken } from "../../lib/access/tokens.ts";
import { Notifier } from "../../lib/async/notifier.ts";
import { Peer } from "../../lib/rpc/client.ts";
import { button, openBrowser, shows, visit } from "../support/browser.ts";
import { SocketPeer } from "../support/gateway.ts";
import { Project } from "../support/project.ts";
import { until } from "../support/until.ts";

const tells = (file) => `echo $HEARTWOOD_TOKEN $HEARTWOOD_PING_URL >${file}; exec sleep 600`;
const CONFIG = {
  login_env: "none",
  children: { app: { command: tells("app.txt"), env_file: "app.env" }, other: { command: "sleep 600" } },
  jobs: { outside: { schedule: "0 3 1 1 *" }, chore: { command: "true", schedule: "~ ~ 1 7 *" } },
  worker_pools: { p: {} },
};
const FILES = { "app.env": "A=1\n" };
const reasonOf = (call) =>
  call.then(
    () => "ok",
    ({ reason }) => reason,
  );
const told = async (project, file) =>
  (await until("it tells its token", () => project.lines(file)[0])).split(" ");

/** One call to each service, by its name. */
function callsOf(project, token) {
  const client = (name, service) => {
    const peer = new Peer({ name, address: project.address(name), token });
    onTestFinished(() => peer.close());
    return peer.client(service);
  };
  const supervisor = client("supervisor", SupervisorService);
  const collector = client("heartbeat-collector", HeartbeatService);
  const restarts = client("restart-manager", RestartService);
  const pools = client("pool-manager", PoolService);
  const router = client("gateway", RouterService);
  const submit = () => pools.submitTasks({ pool: "p", tasks: [{ name: "t" }] });
  const publish = () => router.publish({ topic: "news" });
  const beat = async () => {
    for await (const _ of collector.beat(
      (async function* () {
        yield {};
      })(),
    ))
      return;
  };
  const admin = [
    () => supervisor.getInstance({}),
    () => collector.listHeartbeats({}),
    () => restarts.listMutes({}),
    submit,
    publish,
  ];
  return { supervisor, restarts, pools, admin, child: [beat, submit, publish] };
}

async function untilAll(calls, wanted) {
  await until(`every call is ${wanted}`, async () => {
    expect(await Promise.all(calls.map((call) => reasonOf(call())))).toEqual(calls.map(() => wanted));
    return true;
  });
}

/** Opens a stream over gRPC that waits for its first request, one over Connect, and the local socket. */
async function openStreams(project, token) {
  const { pools } = callsOf(project, token);
  let isOpen = false;
  const onOpen = () => {
    isOpen = true;
  };
  const silent = new Notifier().stream(() => undefined, new AbortController().signal);
  const grpc = reasonOf(pools.work(silent, { onOpen }).next());
  const response = await fetch(
    `http://${project.address("gateway", "http")}/${SupervisorService.typeName}/WatchEvents`,
    {
      method: "POST",
      headers: { authorization: `Bearer ${token}`, "content-type": "application/connect+json" },
      body: "\0\0\0\0\x02{}",
    },
  );
  const socket = await SocketPeer.open(project.path(".heartwood/router.sock"), token);
  await until("the stream is open", () => isOpen);
  return async (reason) => {
    expect(await grpc).toBe(reason);
    expect(await response.text()).toContain(reason);
    expect(JSON.stringify(await socket.next())).toContain(reason);
  };
}

test("a token is named, seen in the journal and revoked, and a removed child's stays refused", async () => {
  const project = await Project.start(CONFIG, FILES);
  const token = await project.ok("token", "--name", "ci", "--expires", "30d");
  expect(token).toMatch(/^hw1\.\S+\n$/);
  const ci = callsOf(project, token.trim());
  expect((await project.supervisor.listTokens({})).tokens[0].lastUseTime).toBeUndefined();
  await ci.restarts.createMute({ path: "other", duration: { seconds: 60n } });
  expect(await project.ok("tokens")).toMatch(/^ci +admin +valid .*\d\n/m);
  expect(await reasonOf(ci.supervisor.createToken({ name: "ci" }))).toBe("TOKEN_EXISTS");
  await untilAll(ci.admin, "ok");

  await ci.supervisor.stopChild({ path: "other" });
  await ci.supervisor.reload({});
  await ci.supervisor.runJob({ name: "chore", wait: true });
  await ci.pools.cancelTask({ id: (await ci.child[1]()).ids[0] });
  const add = (file) =>
    ci.supervisor.addChild({ path: "guest", definition: { command: tells(file) }, noWait: true });
  await add("first.txt");
  const [guest, guestUrl] = await told(project, "first.txt");
  await untilAll(callsOf(project, guest).child, "ok");
  await ci.supervisor.removeChild({ path: "guest" });
  await add("second.txt");
  await untilAll(callsOf(project, (await told(project, "second.txt"))[0]).child, "ok");
  await untilAll(callsOf(project, guest).child, "REMOVED_CHILD");
  expect((await fetch(guestUrl)).status).toBe(401);
  await until("the journal has each change", async () => {
    const own = (await project.events()).filter((event) => event.token === "ci");
    const text = own.map(({ message }) => message).join("\n");
    for (const part of [
      "muted for 1m",
      "`stop other` was asked for",
      "reloaded",
      "`job run` was asked for",
      "cancelled",
      "added",
      "removed",
    ])
      expect(text).toContain(`${part} by the token ci`);
    return true;
  });
  expect((await project.supervisor.explainChild({ path: "other" })).summary).toContain("by the token ci");

  const derived = callsOf(project, (await ci.supervisor.createToken({})).token);
  const expectEnded = await openStreams(project, token.trim());
  await project.ok("token", "--revoke", "ci");
  await expectEnded("REVOKED_TOKEN");
  await untilAll([...ci.admin, ...derived.admin], "REVOKED_TOKEN");
  const brief = await project.supervisor.createToken({ name: "brief", expiresIn: { seconds: 1n } });
  await untilAll(callsOf(project, brief.token).admin, "EXPIRED_TOKEN");

  const kept = await project.supervisor.createToken({ name: "ci" });
  await project.ok("down");
  rmSync(project.path(".heartwood/supervisor.db"));
  await project.up();
  await untilAll(callsOf(project, kept.token).admin, "ok");
  await untilAll(ci.admin, "REVOKED_TOKEN");
});

test("the secret is replaced, and no child, ping URL or schedule notices", async () => {
  const project = await Project.start(CONFIG, FILES);
  const [child, url] = await told(project, "app.txt");
  const app = await project.child("app");
  const [old, oldAdmin] = [project.read(".heartwood/secret").trim(), project.token];
  const [job, chore] = (await project.supervisor.listJobs({})).jobs;
  const socket = await SocketPeer.open(project.path(".heartwood/router.sock"), child);
  const expectEnded = await openStreams(project, oldAdmin);
  const follower = project.spawn("events", "--follow");
  await until("it follows", () => follower.stdout.includes("app"));

  expect(await project.ok("rotate-secret")).toContain("would replace: outside");
  await expectEnded("BAD_TOKEN");
  await until("it follows on", () => follower.stdout.includes("the secret was replaced"));
  await callsOf(project, project.token).supervisor.rotateSecret({}, { deadlineMs: 30_000 });
  const { supervisor, admin } = callsOf(project, project.token);
  const { pid } = await supervisor.getInstance({});
  process.kill(pid, "SIGKILL");
  await until("another has started", async () => {
    const instance = await supervisor.getInstance({});
    return instance.pid !== pid && instance.started;
  });

  await untilAll([...admin, ...callsOf(project, child).child], "ok");
  expect((await socket.control("ping")).type).toBe("RESPONSE");
  const forged = signToken(old, { scope: "child", path: "app", run: app.run });
  await untilAll([...callsOf(project, oldAdmin).admin, ...callsOf(project, forged).child], "BAD_TOKEN");
  expect((await supervisor.listJobs({})).jobs).toMatchObject([
    { pingUrl: job.pingUrl },
    { nextDueTime: chore.nextDueTime },
  ]);
  for (const each of [url, job.pingUrl]) await until("the ping is taken", async () => (await fetch(each)).ok);
  expect((await supervisor.reload({})).changes).toEqual([]);
  expect((await supervisor.listChildren({ path: "app" })).children[0].pid).toBe(app.pid);

  await supervisor.restartChild({ path: "app", noWait: true });
  await untilAll(callsOf(project, child).child, "BAD_TOKEN");
  await supervisor.rotateSecret({ newPingUrls: true }, { deadlineMs: 30_000 });
  await until("the old URL is refused", async () => (await fetch(job.pingUrl)).status === 401);
});

test("services that run apart take a new secret from their file, and remember a revocation by themselves", async () => {
  const project = await Project.create(CONFIG, { ...FILES, secret: "the first of the two secrets" });
  Object.assign(project.env, { HEARTWOOD_PORT: String(project.port), HEARTWOOD_SECRET_FILE: "secret" });
  const start = (name) => project.spawn("service", name, "--state-dir", name);
  const others = ["restart-manager", "heartbeat-collector", "pool-manager", "gateway"].map(start);
  const main = project.spawn("service", "supervisor");
  const [child] = await told(project, "app.txt");
  const oldAdmin = callsOf(project, project.token);
  await untilAll(oldAdmin.admin, "ok");
  expect(await reasonOf(oldAdmin.supervisor.rotateSecret({}))).toBe("SECRET_NEEDED");

  project.write("secret", "the second of the two secrets");
  const succeeds = (...args) =>
    until("all have confirmed", async () => (await project.run(...args)).code === 0);
  await succeeds("rotate-secret", "--secret-file", "secret");
  await untilAll(oldAdmin.admin, "BAD_TOKEN");
  await untilAll(callsOf(project, child).child, "ok");
  const { supervisor } = callsOf(project, project.token);
  const named = async (name) =>
    callsOf(project, (await supervisor.createToken({ name }, { deadlineMs: 30_000 })).token);
  const [kept, revoked] = [await named("kept"), await named("revoked")];
  await untilAll(revoked.admin, "ok");
  await succeeds("token", "--revoke", "revoked");
  await untilAll(revoked.admin, "REVOKED_TOKEN");

  await project.ok("down");
  await main.done;
  for (const service of others) service.child.kill("SIGKILL");
  await Promise.all(others.map(({ done }) => done));
  const again = start("restart-manager");
  await untilAll([() => kept.restarts.listMutes({})], "ok");
  await untilAll([() => revoked.restarts.listMutes({})], "REVOKED_TOKEN");
  again.child.kill();
  await again.done;
});

test("a dashboard's link is worthless once it has been opened, unless it is reusable", async (context) => {
  const project = await Project.start(CONFIG, FILES);
  const linkWith = async (...flags) => (await project.ok("dashboard", "--no-open", ...flags)).trim();
  const [once, reusable] = [await linkWith(), await linkWith("--reusable")];
  const { origin } = new URL(once);
  const statusWith = (link) => project.run("status", "--address", origin, "--token", link.split("=")[1]);
  const browser = await openBrowser(context, origin);
  const open = async (link) => {
    const page = await browser.newPage();
    await page.goto(link);
    await button(page, "Sign out").waitFor();
    return page;
  };

  const first = await open(once);
  expect((await statusWith(once)).stderr).toContain("was redeemed or revoked");
  // The first tab signs in a second, and stays signed in if it is given the link again.
  await open(once);
  await first.goto(once);
  await visit(first, "Tokens");
  await shows(first.getByRole("listitem").first(), /valid.*dashboard-/);

  await open(reusable);
  expect((await statusWith(reusable)).code).toBe(0);
  await expect(project.supervisor.redeemToken({})).rejects.toThrow("not one to be redeemed");
});

test("the dashboard's link has a token that expires, and its page revokes it", async (context) => {
  const project = await Project.start(CONFIG, FILES);
  const link = (await project.ok("dashboard", "--no-open")).trim();
  const page = await (await openBrowser(context, new URL(link).origin)).newPage();
  page.on("dialog", (dialog) => dialog.accept());
  await page.goto(link);
  await visit(page, "Tokens");
  await shows(page.getByRole("listitem"), /valid.*dashboard-.*expires at.*Last used/);
  await button(page, "Revoke").click();
  await shows(page.getByRole("alert"), "refused the token");
});
