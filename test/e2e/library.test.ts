import { expect, onTestFinished, test } from "vitest";
import { connect, heartbeatV1, supervisorV1 } from "../../sdk/index.ts";
import { kill } from "../support/processes.ts";
import { Project } from "../support/project.ts";
import { until } from "../support/until.ts";

const PRELUDE = `
  import { appendFileSync, existsSync } from "node:fs";
  import { setTimeout as sleep } from "node:timers/promises";
  import { supervised } from "heartwood";
  const note = (line) => appendFileSync(process.env.HEARTWOOD_PATH + ".notes", line + "\\n");
  const untilFile = async (name) => { while (!existsSync(name)) await sleep(20); };
  const blockUntilFile = (name) => { while (!existsSync(name)) Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, 20); };
`;
const WATCHED = { ready: "heartbeat", heartbeat: { interval: "200ms", timeout: "2s" } };

/** Starts a child for each `name: [code, settings]`. */
async function start(programs, more = {}, files = {}) {
  const entries = Object.entries(programs);
  const children = entries.map(([name, [, settings]]) => [
    name,
    { command: [process.execPath, `${name}.mjs`], ...settings },
  ]);
  const sources = entries.map(([name, [code]]) => [`${name}.mjs`, PRELUDE + code]);
  const project = await Project.create(
    { children: Object.fromEntries(children), ...more },
    { ...Object.fromEntries(sources), ...files },
  );
  const up = project.up();
  await until(
    "the instance is there",
    () => project.read(".heartwood/token") && project.read(".heartwood/instance.json"),
  );
  const heartwood = connect({ stateDir: project.stateDir });
  onTestFinished(() => heartwood.close());
  const noted = (name, line) =>
    until(`${name} notes "${line}"`, () => project.lines(`${name}.notes`).includes(line));
  const sender = async (name) =>
    (await heartwood.heartbeats.listHeartbeats({})).senders.find(({ path }) => path === name);
  const silentFor = (name, seconds) =>
    until(`${name} is silent for ${seconds} s`, async () => (await sender(name)).age.seconds >= seconds);
  return { project, heartwood, up, noted, sender, silentFor };
}

test("a child is ready when it says so, and its heartbeats carry its figures and components", async () => {
  const { project, heartwood, up, noted, sender } = await start({
    agent: [
      `let connected = false, starts = 0;
      const poller = { name: "poller", type: "gateway", description: "polls", supervised: true,
        start() { connected = true; starts++; }, stop: () => note("poller stopped"), health: () => connected };
      const rules = { name: "rules", supervised: false, start: () => note("wrong"), stop() {}, health: () => starts < 2 };
      const self = await supervised({ ready: "manual", type: "agent", components: [poller, rules], checkInterval: "50ms" });
      self.onCommand("disconnect", () => { connected = false; });
      self.onShutdown(() => note("hook"));
      note("held " + await self.beat({ activeTasks: 2, status: { step: "3" }, metrics: { cost: 0.5 } }));
      await untilFile("loaded");
      await self.ready();`,
      { ...WATCHED, heartbeat: { interval: "200ms", timeout: "30s" } },
    ],
  });
  await noted("agent", "held false");
  expect((await sender("agent")).last).toBeUndefined();
  expect((await heartwood.supervisor.listChildren({ path: "agent" })).children).toMatchObject([
    { state: supervisorV1.ChildState.STARTING },
  ]);
  project.write("loaded", "");
  await up;
  await project.untilState("agent", "running");
  const { last } = await sender("agent");
  expect(last).toMatchObject({
    processId: "agent",
    processType: "agent",
    health: "healthy",
    activeTasks: 2,
    status: { step: "3" },
    customMetrics: { cost: 0.5 },
  });
  expect(last.memoryMb).toBeGreaterThan(10);

  await heartwood.router.sendCommand({ target: "agent", command: "disconnect" });
  const warned = await until("the restart and the warning are heard of", async () => {
    const now = await sender("agent");
    return now.last.components[0].healthy && now.last.health === "degraded" && now;
  });
  expect(warned.level).toBe(heartbeatV1.Level.WARNING);
  expect(warned.last.components).toMatchObject([
    { name: "poller", type: "gateway", description: "polls", restarts: 1 },
    { name: "rules", healthy: false, restarts: 0 },
  ]);
  await project.ok("stop", "agent");
  expect(project.lines("agent.notes")).toEqual(["held false", "poller stopped", "hook", "poller stopped"]);
});

test("a blocked loop and a hung await are silent, a busy child is spared, and a finished one exits", async () => {
  const once = { ...WATCHED, restart: "temporary" };
  const { project, up, noted, silentFor } = await start({
    blocked: [`await supervised(); blockUntilFile("never");`, once],
    hung: [`await (await supervised({ heartbeat: "manual" })).beat(); await untilFile("never");`, once],
    busy: [
      `const self = await supervised();
      note("busy " + await self.busy("3m"));
      await sleep(500);
      blockUntilFile("done");
      await self.beat();
      blockUntilFile("never");`,
      once,
    ],
    finished: [
      `const self = await supervised(); await self.publish("bye"); await sleep(500); note("end");`,
      once,
    ],
  });
  await up;
  const endOf = (name) =>
    until(`${name} ends`, async () =>
      (await project.events()).find(({ path, exit }) => path === name && exit),
    );
  await noted("finished", "end");
  expect((await endOf("finished")).exit.how).toEqual({ case: "code", value: 0 });
  for (const name of ["blocked", "hung"]) expect((await endOf(name)).message).toMatch(/heartbeat|silent/);
  await noted("busy", "busy true");
  await silentFor("busy", 3);
  expect(await project.child("busy")).toMatchObject({ state: "running" });
  project.write("done", "");
  expect((await endOf("busy")).message).toMatch(/heartbeat|silent/);
});

test("busy() does not wait for a frozen collector, and the next collector still honours it", async () => {
  const { project, up, noted, silentFor } = await start({
    busy: [
      `const self = await supervised();
      await untilFile("frozen");
      note("busy " + await self.busy("3m"));
      blockUntilFile("never");`,
      WATCHED,
    ],
  });
  await up;
  const { pid } = await project.untilState("busy", "running");
  const collector = await project.kill("system/heartbeat-collector", "SIGSTOP");
  project.write("frozen", "");
  await noted("busy", "busy true");
  kill(collector.pid);
  await project.untilReplaced(collector);
  await silentFor("busy", 3);
  expect(await project.child("busy")).toMatchObject({ pid, state: "running" });
});

const SERVER = `
  const self = await supervised({ ready: "manual", maxCommands: 1 });
  self.onCommand("echo", (args, { source }) => ({ args, source, run: self.run }));
  self.onCommand("fail", () => { throw new Error("no \\x1b[31mluck"); });
  self.onCommand("slow", async () => { note("slow"); await untilFile("release"); return self.run; });
  self.onEvent("news.*", ({ text }, { topic, source }) => { note([topic, source, text].join(" ")); throw new Error("careless"); });
  self.stopping.addEventListener("abort", () => setImmediate(note, "stopping"));
  await self.ready();`;

test("children talk and run tasks, and carry on through each service's death and its GOAWAY", async () => {
  const { project, heartwood, up, noted, sender } = await start(
    {
      server: [SERVER, WATCHED],
      client: [
        `const self = await supervised();
        self.onCommand("round", async ({ text }) => {
          const { source } = await self.request("server", "echo");
          await self.publish("news.flash", { text });
          self.report({ status: { text } });
          return source + " " + await self.tasks.run("text", "shout", text);
        });
        self.onCommand("errors", () => Promise.all([
          self.request("nobody", "echo"), self.request("server", "what"), self.request("server", "fail"),
          self.request("idle", "echo", {}, { timeout: "50ms" }), self.send("server", "echo", { text: "x".repeat(2 ** 20) }),
          self.tasks.run("text", "broken"),
        ].map((call) => call.catch((error) => error.reason ?? error.task.error.message))).then(String));`,
        WATCHED,
      ],
      idle: ["", { enabled: false }],
    },
    { worker_pools: { text: { module: "./tasks.mjs", min_workers: 1, max_workers: 1, max_attempts: 1 } } },
    {
      "tasks.mjs": `export const shout = (text) => text.toUpperCase(); export function broken() { throw new Error("broke"); }`,
    },
  );
  await up;
  const ask = async (command, args) =>
    (await heartwood.router.sendCommand({ target: "client", command, args }, { deadlineMs: 40_000 })).result
      .kind.value;
  const round = async (text) => {
    await until("the operator's client has reconnected", () => heartwood.router.publish({ topic: "hello" }));
    expect(await ask("round", { text })).toBe(`client ${text.toUpperCase()}`);
    await noted("server", `news.flash client ${text}`);
    await until("its heartbeat arrives", async () => (await sender("client")).last.status.text === text);
  };
  await round("first");
  expect(await ask("errors")).toBe(
    "UNKNOWN_TARGET,UNKNOWN_COMMAND,COMMAND_FAILED,REPLY_TIMEOUT,TOO_LARGE,broke",
  );

  // A service that gets SIGTERM closes its server, which sends GOAWAY.
  for (const signal of ["SIGKILL", "SIGTERM"]) {
    const services = ["gateway", "heartbeat-collector", "pool-manager"];
    const killed = await Promise.all(services.map((name) => project.kill(`system/${name}`, signal)));
    for (const service of killed) await project.untilReplaced(service);
    await round(signal);
  }
  expect(await project.children()).toMatchObject({ server: { restarts: 0 }, client: { restarts: 0 } });
  expect(project.log("client")).toBe("");
  expect(project.log("server")).toBe('heartwood: a handler of the event "news.flash" failed: careless\n');
});

test("a restart answers the command in hand, and leaves the rest of the mail to the next run", async () => {
  const { project, heartwood, up, noted } = await start({ server: [SERVER, { ready: "heartbeat" }] });
  await up;
  const before = await project.untilState("server", "running");
  const slow = () =>
    heartwood.router.sendCommand({ target: "server", command: "slow" }, { deadlineMs: 40_000 });
  const answers = Promise.all([slow(), noted("server", "slow").then(slow)]);
  await until("both are in the mailbox", async () =>
    /mailbox_messages 2$/m.test(await project.metrics("gateway")),
  );
  const restart = project.ok("restart", "server");
  await noted("server", "stopping");
  project.write("release", "");
  await restart;
  const after = await project.untilReplaced(before);
  expect((await answers).map(({ result }) => result.kind.value)).toEqual([before.run, after.run]);
});

test("maxCommands holds while a handler runs on after its sender has timed out", async () => {
  const { project, heartwood, up, noted } = await start({
    server: [
      `const self = await supervised({ ready: "manual", maxCommands: 1 });
      self.onCommand("step", async ({ name }) => { note(name); await untilFile("release"); note(name + " done"); });
      self.onEvent("mark", () => note("mark"));
      await self.ready();`,
      { ready: "heartbeat" },
    ],
  });
  await up;
  const step = (name, how) =>
    heartwood.router.sendCommand({ target: "server", command: "step", args: { name }, ...how });
  await expect(step("a", { timeout: { nanos: 200e6 } })).rejects.toThrow("may still carry it out");
  for (const name of ["b", "c"]) await step(name, { noReply: true });
  await heartwood.router.publish({ topic: "mark" });
  await noted("server", "mark");
  project.write("release", "");
  await noted("server", "c done");
  expect(project.lines("server.notes")).toEqual(["a", "mark", "a done", "b", "b done", "c", "c done"]);
});

test("heartwood send prints the reply, and says why there is none", async () => {
  const { project, up, noted } = await start({ server: [SERVER, { ready: "heartbeat" }] });
  await up;
  const send = (...args) => project.run("send", ...args);
  const failed = (code, text) => ({ code, stdout: "", stderr: expect.stringContaining(text) });
  const echoed = await project.ok("send", "server", "echo", "sum=1+1=2", "odd=\x9b\x1b");
  expect(JSON.parse(echoed)).toMatchObject({
    args: { sum: "1+1=2", odd: "\x9b\x1b" },
    source: "system/admin",
  });
  expect(echoed).toMatch(/^[ -~]+\n$/);
  expect((await project.json("send", "server", "echo")).result.args).toEqual({});
  expect(await send("nobody", "echo")).toMatchObject(failed(1, '"nobody"'));
  expect(await send("server", "fail")).toMatchObject(failed(1, "no \\x1b[31mluck"));
  expect(await send("server", "echo", "bare")).toMatchObject(failed(2, "KEY=VALUE"));
  expect(await send("server", "echo", "--timeout", "0")).toMatchObject(failed(2, "more than 0"));
  expect(await send("server", "slow", "--no-wait")).toMatchObject({ code: 0, stdout: "" });
  await noted("server", "slow");
  expect(await send("server", "echo", "--timeout", "200ms")).toMatchObject(
    failed(1, "did not reply in 200ms"),
  );
});
