import { randomBytes } from "node:crypto";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { Client } from "@modelcontextprotocol/sdk/client/index.js";
import { StdioClientTransport } from "@modelcontextprotocol/sdk/client/stdio.js";
import { expect, onTestFinished, test } from "vitest";
import { sleeper } from "../support/children.ts";
import { isAlive } from "../support/processes.ts";
import { CLI, Project, ROOT } from "../support/project.ts";
import { until } from "../support/until.ts";

const MCP_SERVER = join(ROOT, "node_modules/@modelcontextprotocol/server-memory/dist/index.js");

/** Speaks JSON-RPC through `heartwood attach`, as an MCP client would to the server itself. */
function mcpClient(project) {
  const command = project.spawn("attach", "memory");
  const send = (message) => command.child.stdin.write(`${JSON.stringify({ jsonrpc: "2.0", ...message })}\n`);
  let lastId = 0;
  const call = async (method, params) => {
    const id = ++lastId;
    send({ id, method, params });
    const replies = () =>
      command.stdout
        .split("\n")
        .slice(0, -1)
        .map((line) => JSON.parse(line));
    return (await until(`${method} is answered`, () => replies().find((reply) => reply.id === id))).result;
  };
  const initialize = async () => {
    const result = await call("initialize", {
      protocolVersion: "2025-03-26",
      capabilities: {},
      clientInfo: { name: "test", version: "1" },
    });
    send({ method: "notifications/initialized" });
    return result;
  };
  return { command, call, initialize };
}

test("a real MCP server runs afresh for each client, and only while one is attached", async () => {
  const project = await Project.start((self) => ({
    children: {
      memory: {
        command: ["node", MCP_SERVER],
        stdin: "attach",
        env: { MEMORY_FILE_PATH: self.path("memory.jsonl") },
      },
    },
  }));
  expect(await project.child("memory")).toMatchObject({ state: "waiting", pid: 0 });

  const first = mcpClient(project);
  expect((await first.initialize()).serverInfo.name).toContain("memory");
  await first.call("tools/call", {
    name: "create_entities",
    arguments: { entities: [{ name: "oak", entityType: "tree", observations: ["très vieux"] }] },
  });
  const { pid } = await project.child("memory");
  expect(await project.run("attach", "memory")).toMatchObject({
    code: 1,
    stderr: expect.stringContaining("another client is attached"),
  });
  first.command.child.stdin.end();
  expect((await first.command.done).code).toBe(0);
  expect(isAlive(pid)).toBe(false);
  expect(project.log("memory")).not.toContain("jsonrpc");

  const second = mcpClient(project);
  await second.initialize();
  expect(JSON.stringify(await second.call("tools/call", { name: "read_graph", arguments: {} }))).toContain(
    "très vieux",
  );
  await project.kill("memory");
  expect(await second.command.done).toMatchObject({
    code: 1,
    stderr: "heartwood: memory was killed by SIGKILL\n",
  });
  expect(await project.untilState("memory", "exited")).toMatchObject({ restarts: 1 });
  expect(await project.run("check")).toMatchObject({
    code: 1,
    stdout: expect.stringContaining("for its last client"),
  });

  const third = mcpClient(project);
  await third.initialize();
  const abandoned = await project.child("memory");
  third.command.child.kill("SIGKILL");
  await project.untilState("memory", "waiting");
  expect(isAlive(abandoned.pid)).toBe(false);
});

test("with max_clients, each MCP client has a run and a family of its own, and one more is refused", async () => {
  const project = await Project.start((self) => ({
    children: {
      memory: {
        command: `sleep 1000 & echo $! > helper.$HEARTWOOD_REPLICA; exec node "${MCP_SERVER}"`,
        stdin: "attach",
        max_clients: 2,
        env: { MEMORY_FILE_PATH: self.path("memory.${HEARTWOOD_RUN}.jsonl") },
      },
    },
  }));
  const connect = async (name) => {
    const client = new Client({ name, version: "1" });
    const { folder: cwd, env } = project;
    const args = [CLI, "attach", "memory"];
    onTestFinished(() => client.close());
    await client.connect(
      new StdioClientTransport({ command: process.execPath, args, cwd, env, stderr: "ignore" }),
    );
    const entities = [{ name, entityType: "tree", observations: [] }];
    await client.callTool({ name: "create_entities", arguments: { entities } });
    return client;
  };
  const namesIn = async (client) => {
    const { content } = await client.callTool({ name: "read_graph", arguments: {} });
    return JSON.parse(content[0].text).entities.map(({ name }) => name);
  };
  const helperOf = (replica) => Number(project.read(`helper.${replica}`));

  const oak = await connect("oak");
  const ash = await connect("ash");
  expect(await Promise.all([oak, ash].map(namesIn))).toEqual([["oak"], ["ash"]]);
  expect(await project.run("attach", "memory")).toMatchObject({
    code: 1,
    stderr: expect.stringMatching(/memory already has 2 clients.*max_clients/),
  });

  await oak.close();
  await project.untilState("memory.1", "waiting");
  expect([1, 2].map(helperOf).map(isAlive)).toEqual([false, true]);
  expect(await namesIn(ash)).toEqual(["ash"]);
  expect(await namesIn(await connect("elm"))).toEqual(["elm"]);
});

test("attach carries opaque bytes, ends with EOF and the exit, and never carries over into the next run", async () => {
  const project = await Project.start({
    children: {
      pipe: { command: "cat", stdin: "attach" },
      shell: { command: "sh", stdin: "open" },
      closed: sleeper(),
      absent: sleeper({ enabled: false }),
      blocked: { command: "cat", stdin: "attach", depends_on: "absent" },
      eof: { command: "cat", ready: "exit" },
    },
  });
  const bytes = randomBytes(8 * 1024 ** 2);
  project.write("in", bytes);
  expect((await project.spawnProgram("sh", ["-c", `node "${CLI}" attach pipe < in > out`]).done).code).toBe(
    0,
  );
  expect(readFileSync(project.path("out")).equals(bytes)).toBe(true);
  expect(await project.run("attach", "closed")).toMatchObject({
    code: 1,
    stderr: expect.stringContaining("has no stdin"),
  });

  const waiting = project.spawn("attach", "blocked");
  await project.untilChild("blocked", "has a client", ({ detail }) => detail.includes("absent"));
  await project.ok("stop", "blocked");
  expect(await waiting.done).toMatchObject({
    code: 1,
    stderr: expect.stringContaining("stopped or removed while it waited"),
  });

  // An open stdin outlives the supervisor, and one client after another.
  const shell = await project.child("shell");
  const visitor = project.spawn("attach", "shell");
  visitor.child.stdin.end("word=kept; echo set\n");
  await until("it has answered", () => visitor.stdout === "set\n");
  await project.untilReplaced(await project.kill("system/supervisor"));
  expect((await visitor.done).code).toBe(1);
  expect((await project.child("shell")).pid).toBe(shell.pid);

  async function* requests() {
    yield { path: "shell", stdin: Buffer.from("echo $word; echo aside >&2; exit 4\n") };
  }
  const messages = [];
  for await (const { message } of project.supervisor.attach(requests())) messages.push(message);
  expect(messages.map((message) => message.case)).toEqual(["run", "stdout", "eof", "exit"]);
  expect([messages[0].value, Buffer.from(messages[1].value).toString(), messages[3].value.how]).toEqual([
    shell.run,
    "kept\n",
    { case: "code", value: 4 },
  ]);
  await project.untilReplaced(shell);
  expect(project.log("shell").split("\n").sort()).toEqual(["", "aside", "kept", "set"]);
});
