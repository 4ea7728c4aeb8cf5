import { once } from "node:events";
import { mkdirSync } from "node:fs";
import { createServer } from "node:http";
import { expect, onTestFinished, test } from "vitest";
import { CLI, Project } from "../support/project.ts";

test("Python's output is unbuffered, and pings pass no proxy, wherever that is named", async () => {
  const proxied = [];
  const proxy = createServer((request, reply) => {
    proxied.push(request.url);
    reply.end();
  });
  await once(proxy.listen(0, "127.0.0.1"), "listening");
  onTestFinished(() => void proxy.close());
  const url = `http://127.0.0.1:${proxy.address().port}`;
  const pinger = (env) => ({
    command:
      'echo "$no_proxy $NO_PROXY"; while true; do curl -fsS "$HEARTWOOD_PING_URL" >/dev/null; sleep 1; done',
    ready: "heartbeat",
    env,
  });
  const show = 'echo "[$PYTHONUNBUFFERED]"';
  const project = await Project.create({
    children: {
      python: {
        command: ["python3", "-c", "import time; print('ready'); time.sleep(999)"],
        ready: { log: "ready" },
      },
      probed: { command: "sleep 999", ready: { command: 'test "$PYTHONUNBUFFERED" = 1' } },
      buffered: { command: show, env: { PYTHONUNBUFFERED: "" }, ready: "exit" },
      inherits: pinger({}),
      own: pinger({ http_proxy: "", ALL_PROXY: url, NO_PROXY: "corp.invalid" }),
    },
    worker_pools: { shows: { exec: show, min_workers: 0 } },
    jobs: { shows: { command: show } },
  });
  for (const name of Object.keys(project.env)) if (/_proxy$/i.test(name)) delete project.env[name];
  project.env.http_proxy = url;
  await project.up();
  for (const path of ["python", "probed", "inherits", "own"]) await project.untilState(path, "running");
  expect(proxied).toEqual([]);
  expect(project.log("own")).toBe("corp.invalid,127.0.0.1,localhost corp.invalid,127.0.0.1,localhost\n");
  expect(project.log("buffered")).toBe("[]\n");
  expect(await project.ok("task", "submit", "shows", "any", "--wait")).toContain("[1]");
  await project.ok("job", "run", "shows", "--wait");
  expect(await project.ok("logs", "jobs", "--raw")).toBe("[1]\n");
});

test("--file takes a folder, and a deleted working folder is named as the cause", async () => {
  const project = await Project.start({ children: { web: { command: "sleep 999" } } });
  const fromDeleted = (...args) => {
    mkdirSync(project.path("gone"));
    const script = 'cd gone && rmdir ../gone && exec "$@"';
    return project.spawnProgram("/bin/sh", ["-c", script, "sh", process.execPath, CLI, ...args]).done;
  };
  expect(await fromDeleted("status", "-f", project.folder)).toMatchObject({
    code: 0,
    stdout: expect.stringMatching(/web +running/),
  });
  for (const args of [["status"], ["up", "-d"], ["import", "Procfile"]]) {
    expect(await fromDeleted(...args)).toMatchObject({
      code: 2,
      stderr: expect.stringContaining("the folder that this command was run in has been deleted"),
    });
  }
  mkdirSync(project.path("empty"));
  expect(await project.run("status", "-f", "empty")).toMatchObject({
    code: 3,
    stderr: expect.stringContaining(`no such file as ${project.path("empty/heartwood.yaml")}`),
  });
  await project.ok("init", "-f", "empty");
  expect(await project.ok("validate", "-f", "empty")).toContain("empty/heartwood.yaml is valid");
});
