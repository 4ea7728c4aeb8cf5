import { expect, test } from "vitest";
import { EventKind } from "../../gen/heartwood/supervisor/v1/supervisor_pb.ts";
import { SYSTEM_SERVICES } from "../../services/supervisor/config/recipes.ts";
import { sleeper } from "../support/children.ts";
import { Project } from "../support/project.ts";
import { until } from "../support/until.ts";

/** Each call is made once, with no retry, as a program without our library would make it. */
const CALLER = `
  import { once } from "node:events";
  import { writeFileSync } from "node:fs";
  import { get } from "node:http";
  import { connect as dial } from "node:net";
  import { connect, supervised } from "heartwood";
  const { tasks } = connect();
  const ping = get(process.env.HEARTWOOD_PING_URL);
  const answer = once(ping, "response");
  const [host, port] = process.env.HEARTWOOD_POOL_MANAGER_ADDRESS.split(":");
  const sockets = [dial(process.env.HEARTWOOD_SOCKET), dial(port, host)];
  await Promise.all([once(ping, "finish"), ...sockets.map((socket) => once(socket, "connect"))]);
  const calls = Promise.all([answer, tasks.submit("echo", "task", 7), supervised()]);
  writeFileSync("asked", "yes");
  const [[{ statusCode }], id] = await calls;
  writeFileSync("answered", JSON.stringify([statusCode, await tasks.result(id)]));
  setInterval(() => {}, 1000);
`;

/** Returns the command of a copy of Heartwood whose services run this line first. */
function installWith(project, line) {
  const run = project.install("copy");
  for (const file of SYSTEM_SERVICES.map((name) => `copy/dist/${name}.js`))
    project.write(file, project.read(file).replace(/^#!.*/, line));
  return run;
}

test("children start before the services answer, and neither their calls nor their failures are lost", async () => {
  const project = await Project.create(
    {
      children: {
        caller: { command: [process.execPath, "caller.mjs"] },
        fatal: { command: "echo ran >> runs; exit 9", restart: { fatal_exit_codes: [9] } },
      },
      worker_pools: { echo: { exec: ["cat"], min_workers: 0 } },
    },
    { "caller.mjs": CALLER },
  );
  const run = installWith(
    project,
    `while (!require("node:fs").existsSync(${JSON.stringify(project.path("open"))}))
      Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, 20);`,
  );
  await run("up", "-d", "--no-wait", "--port", String(project.port));
  const dueMs = ({ nextAttemptTime: due }) => Number(due.seconds) * 1000 + due.nanos / 1e6;
  const firstDueMs = dueMs(await project.untilState("fatal", "backoff"));
  await project.untilChild("fatal", "waits on for a decision", (child) => dueMs(child) > firstDueMs + 500);
  await until("the child has made its calls", () => project.read("asked"));

  project.write("open", "");
  expect(JSON.parse(await until("they are answered", () => project.read("answered")))).toEqual([200, 7]);
  await project.untilState("fatal", "failed");
  expect(project.lines("runs")).toEqual(["ran"]);
  expect(await project.child("caller")).toMatchObject({ state: "running", restarts: 0 });
});

test("children wait for the services if one of them sends heartbeats", async () => {
  const project = await Project.start({ children: { a: sleeper(), b: sleeper({ heartbeat: {} }) } });
  const events = await project.events();
  const started = events.findIndex(({ kind, path }) => kind === EventKind.STARTED && path === "a");
  const answered = events.findLastIndex(
    ({ kind, path }) => kind === EventKind.READY && path.startsWith("system/"),
  );
  expect(answered).toBeGreaterThan(-1);
  expect(started).toBeGreaterThan(answered);
});
