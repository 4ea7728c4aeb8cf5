import { readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { HeartbeatService } from "../../gen/heartwood/heartbeat/v1/heartbeat_pb.ts";
import { VERSION } from "../../lib/instance/installation.ts";
import { StateFolder } from "../../lib/instance/state-folder.ts";
import { SocketPeer } from "../support/gateway.ts";
import { httpServer } from "../support/http.ts";
import { needProgram } from "../support/programs.ts";
import { Project, ROOT } from "../support/project.ts";
import { until } from "../support/until.ts";

test("the Python example beats, answers commands and runs tasks, and outlives a killed gateway", async (context) => {
  needProgram(context, "python3");
  const example = join(ROOT, "examples", "python");
  const names = readdirSync(example).filter((name) => /\.(py|yaml)$/.test(name));
  const files = Object.fromEntries(names.map((name) => [name, readFileSync(join(example, name), "utf8")]));
  const project = await Project.start(undefined, files);
  const { pid } = await project.untilState("librarian", "running");
  const listener = await SocketPeer.open(new StateFolder(project.stateDir).socket, project.token);
  await listener.control("subscribe", { topic: "words.*" });

  const counted = await project.ok("send", "librarian", "count", "text=to be or not to be, été");
  expect(JSON.parse(counted)).toEqual({ words: 7, commonest: "to" });
  expect(await listener.next()).toMatchObject({ source: "librarian", payload: { data: { words: "7" } } });
  const collector = project.client("heartbeat-collector", HeartbeatService);
  await until("its heartbeat has the count", async () => {
    const { senders } = await collector.listHeartbeats({});
    return senders.find(({ path }) => path === "librarian").last.completedTasks === 1n;
  });
  const direct = await project.ok(
    "task",
    "submit",
    "words",
    "count",
    "--data",
    '{"text": "one two two"}',
    "--wait",
  );
  expect(JSON.parse(direct)).toEqual({ words: 3, commonest: "two" });
  expect(await project.run("send", "librarian", "count", "txet=x")).toMatchObject({
    code: 1,
    stderr: expect.stringContaining("TypeError"),
  });

  await project.untilReplaced(await project.kill("system/gateway"));
  expect(JSON.parse(await project.ok("send", "librarian", "stats"))).toEqual({ counted: 1 });
  expect(await project.child("librarian")).toMatchObject({ pid, restarts: 0 });

  const { run } = await project.json("job", "run", "motto");
  expect(JSON.parse(await project.ok("task", "wait", run.taskId))).toEqual({ words: 6, commonest: "let" });
  await project.ok("stop", "librarian");
  expect(project.log("librarian")).toContain("stopping after 1 texts");
});

test("the Python package repeats a call that met a gateway as it stopped, under the same request id", async (context) => {
  const python = needProgram(context, "python3");
  const bodies = [];
  const answers = [
    (response) => response.destroy(),
    (response) => response.writeHead(503).end(),
    (response) => response.writeHead(200, { "content-length": 99 }).write("{", () => response.destroy()),
    (response) => response.end('{"ids": ["the-id"]}'),
  ];
  const { url } = await httpServer((_, body, response) => answers[bodies.push(body) - 1](response));
  const project = await Project.create();
  const env = { ...project.env, HEARTWOOD_ADDRESS: new URL(url).host, HEARTWOOD_TOKEN: "token" };
  const code = "import heartwood; print(heartwood.Tasks().submit('words', 'count', 1))";
  const { done } = project.spawnProgram(python, ["-Bc", code], {
    env,
    cwd: join(ROOT, "sdk", "python"),
  });
  expect(await done).toMatchObject({ stdout: "the-id\n", stderr: "" });
  expect(new Set(bodies).size).toBe(1);
});

test("the Python package has Heartwood's version", () => {
  expect(readFileSync(join(ROOT, "sdk/python/pyproject.toml"), "utf8")).toContain(`version = "${VERSION}"`);
});
