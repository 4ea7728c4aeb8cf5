import { once } from "node:events";
import { mkdirSync, symlinkSync } from "node:fs";
import { createServer } from "node:net";
import { join } from "node:path";
import { expect, onTestFinished, test } from "vitest";
import { circuitBreaker, connect, supervised } from "../../sdk/index.ts";
import { Project, ROOT } from "../support/project.ts";
import { until } from "../support/until.ts";

async function program(body) {
  const project = await Project.create(undefined, {
    "main.mjs": `import { supervised } from "heartwood";\n${body}`,
  });
  return project.spawnProgram(process.execPath, ["main.mjs"]);
}

async function stopped(body) {
  const running = await program(`${body}; console.log("up");`);
  await until("it is up", () => running.stdout.includes("up\n"));
  running.child.kill("SIGTERM");
  return running.done;
}

test("outside Heartwood a program runs, says nothing, and ends by itself", async () => {
  const { done } = await program(`
    const part = { name: "part", supervised: true, start: () => console.log("started"), stop() {}, health: () => true };
    const self = await supervised({ components: [part] });
    self.onShutdown(() => {});
    console.log(self.path, await self.beat(), await self.busy("3m"), await self.publish("news"));
    for (const call of [self.request("a", "b"), self.tasks.submit("a", "b")].map((call) => call.catch((e) => e)))
      console.log((await call).reason);
  `);
  expect(await done).toMatchObject({
    code: 0,
    stdout: "started\nundefined false false 0\nNOT_SUPERVISED\nNOT_SUPERVISED\n",
    stderr: "",
  });
});

test("SIGTERM runs the hooks, last first, then stops the components and exits; a hook that fails makes that 1", async () => {
  const result = await stopped(`
    const part = { name: "part", supervised: true, start() {}, stop: () => console.log("part"), health: () => true };
    const self = await supervised({ components: [part] });
    self.onShutdown(() => console.log("first", self.stopping.aborted));
    self.onShutdown(async () => { await new Promise(setImmediate); console.log("second"); throw new Error("oops"); });
    setInterval(() => {}, 1000)`);
  expect(result).toMatchObject({
    code: 1,
    stdout: "up\nsecond\nfirst true\npart\n",
    stderr: "heartwood: a shutdown hook failed: oops\n",
  });
});

test("a program with nothing to finish dies at SIGTERM, and one that handles it chooses its own exit", async () => {
  const [plain, own] = await Promise.all([
    stopped("await supervised(); setInterval(() => {}, 1000)"),
    stopped(`
      process.once("SIGTERM", () => setTimeout(() => process.exit(7), 100));
      (await supervised()).onCommand("go", () => {})`),
  ]);
  expect([plain.signal, own.code]).toEqual(["SIGTERM", 7]);
});

test("the process exits after the last of two handles, and signal-exit's listener does not hold it", async () => {
  const result = await stopped(`
    globalThis[Symbol.for("signal-exit emitter")] = { count: 1 };
    process.on("SIGTERM", () => {});
    (await supervised()).onShutdown(() => new Promise((resolve) => setTimeout(resolve, 50)).then(() => console.log("slow")));
    (await supervised()).onShutdown(() => console.log("quick"));
    setInterval(() => {}, 1000)`);
  expect(result).toMatchObject({ code: 0, stdout: "up\nquick\nslow\n" });
});

test("a second Ctrl-C does not wait for a hook that hangs", async () => {
  const running = await program(`
    (await supervised()).onShutdown(() => new Promise(() => console.log("hook")));
    setInterval(() => {}, 1000);
    console.log("up");`);
  for (const line of ["up", "hook"]) {
    await until(`it prints ${line}`, () => running.stdout.includes(line));
    running.child.kill("SIGINT");
  }
  expect((await running.done).code).toBe(130);
});

test("a finished program exits though Heartwood's services are gone or hung", async () => {
  const project = await Project.create(undefined, {
    "main.mjs": `import { supervised } from "heartwood"; await supervised(); console.log("done");`,
  });
  const hung = createServer((socket) => socket.on("error", () => {}).resume());
  onTestFinished(() => void hung.close());
  await once(hung.listen(project.port + 20, "127.0.0.1"), "listening");
  const env = {
    ...project.env,
    HEARTWOOD_PATH: "a",
    HEARTWOOD_TOKEN: "token",
    HEARTWOOD_HEARTBEAT_INTERVAL: "0.05",
    HEARTWOOD_HEARTBEAT_COLLECTOR_ADDRESS: `127.0.0.1:${project.port + 20}`,
    HEARTWOOD_GATEWAY_ADDRESS: project.address("gateway"),
    HEARTWOOD_POOL_MANAGER_ADDRESS: project.address("pool-manager"),
  };
  const connected = once(hung, "connection");
  const { done } = project.spawnProgram(process.execPath, ["main.mjs"], { env });
  await connected;
  expect(await done).toMatchObject({ code: 0, stdout: "done\n", stderr: "" });
});

test("a component that cannot start fails supervised(), after those before it are stopped", async () => {
  const log = [];
  const part = (name, start) => ({
    name,
    supervised: true,
    start,
    stop: () => log.push(name),
    health: () => true,
  });
  const components = [
    part("a", () => {}),
    part("b", () => Promise.reject(new Error("port taken"))),
    part("c", () => {}),
  ];
  await expect(supervised({ components })).rejects.toThrow("component b failed to start: port taken");
  expect(log).toEqual(["a"]);
});

test("a bad argument is named, but a bad heartbeat figure is only reported", async () => {
  await expect(supervised({ hearbeat: "manual" })).rejects.toThrow('no option "hearbeat"');
  await expect(supervised({ ready: true })).rejects.toThrow("ready must be");
  await expect(supervised({ components: [{ name: "a", supervised: true }] })).rejects.toThrow(
    "a.start must be",
  );
  expect(() => circuitBreaker({ failures: 0 })).toThrow("failures must be");
  expect(() => connect({ address: "nowhere" })).toThrow("address must be");
  const errors = [];
  const self = await supervised({ onError: (error) => errors.push(error.message) });
  await expect(self.busy("soon")).rejects.toThrow("'soon'");
  await expect(self.send("a", "b", { n: 1 })).rejects.toThrow("args.n must be a string");
  for (const key of [{ id: 7 }, ""])
    await expect(self.tasks.submit("a", "b", null, { key })).rejects.toThrow("key must be text");
  await expect(self.tasks.submit("a", { text: "payload" })).rejects.toThrow("a task's name must be");
  await expect(self.tasks.result(Promise.resolve("a.1"))).rejects.toThrow("a task's id must be");
  for (const add of [
    () => self.onShutdown(Promise.resolve()),
    () => self.onCommand("a"),
    () => self.onEvent("a"),
  ])
    expect(add).toThrow("must be a function");
  await expect(supervised({ onError: console })).rejects.toThrow("onError must be a function");
  await self.beat({ activeTasks: -1, helth: "fine" });
  expect(errors).toEqual([expect.stringContaining("activeTasks"), expect.stringContaining("helth")]);
});

test("a strict TypeScript program compiles against the declarations, and its mistakes do not", async () => {
  const compilerOptions = {
    strict: true,
    module: "nodenext",
    target: "es2022",
    types: ["node"],
    noEmit: true,
  };
  const project = await Project.create(undefined, {
    "tsconfig.json": JSON.stringify({ compilerOptions, files: ["main.mts"] }),
    "main.mts": `
      import { circuitBreaker, type Component, connect, RpcError, Status, supervised, supervisorV1, type TaskFunction } from "heartwood";
      const part: Component = { name: "part", supervised: true, start() {}, async stop() {}, health: () => true };
      const self = await supervised({ heartbeat: "manual", components: [part] });
      self.onCommand("greet", (args, { source }) => \`\${args.word} \${source}\`);
      const sum: number = await circuitBreaker().run(() => self.tasks.run<number>("math", "add", [1, 2]));
      const { children } = await connect().supervisor.listChildren({ path: "app" });
      const running: boolean = children[0]?.state === supervisorV1.ChildState.RUNNING;
      const missing = (error: unknown) => error instanceof RpcError && error.code === Status.NOT_FOUND;
      export const double: TaskFunction<number, number> = (n, { attempt }) => n * attempt;
      // @ts-expect-error
      await connect().supervisor.listChildren({ paht: "app" });
      // @ts-expect-error
      await self.beat({ health: "fine" });
      // @ts-expect-error
      const pid: string = children[0].pid;
    `,
  });
  mkdirSync(project.path("node_modules/@types"));
  symlinkSync(join(ROOT, "node_modules/@types/node"), project.path("node_modules/@types/node"));
  const { done } = project.spawnProgram(process.execPath, [join(ROOT, "node_modules/typescript/bin/tsc")]);
  expect(await done).toMatchObject({ code: 0, stdout: "" });
});
