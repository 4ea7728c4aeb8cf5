import { once } from "node:events";
import { createServer } from "node:net";
import { expect, onTestFinished, test } from "vitest";
import { Health } from "../../gen/heartwood/supervisor/v1/supervisor_pb.ts";
import { Project } from "../support/project.ts";
import { until } from "../support/until.ts";

test("another program's answer does not make a child ready, unless the child outlasts the doubt", async () => {
  const other = createServer((socket) => socket.destroy());
  await once(other.listen(0, "127.0.0.1"), "listening");
  onTestFinished(() => void other.close());
  const { port } = other.address();
  const project = await Project.create({
    children: {
      clash: {
        command: `sleep 0.5; exec node -e "net.createServer().listen(${port}, '127.0.0.1')"`,
        ready: { tcp: port },
        restart: "temporary",
      },
      fronted: { command: "sleep 999", ready: { tcp: port, timeout: "4s" } },
    },
  });
  await project.run("up", "-d", "--port", String(project.port));
  await project.untilState("fronted", "running");
  const events = await project.events();
  const about = (child) => events.filter(({ path }) => path === child).map(({ message }) => message);
  expect(about("clash").join("\n")).toMatch(/exited with code 1/);
  expect(about("clash").join("\n")).not.toMatch(/is ready/);
  expect(about("fronted").join("\n")).toMatch(/answered by a process that it did not start.*is ready/s);
});

test("a probe that cannot be run stops nothing, and a last line is shown however long or unfinished", async () => {
  const health = { interval: "20ms", failures: 1 };
  const project = await Project.start({
    children: {
      shell: { command: "sleep 999", health: { ...health, command: "echo >> tries; nosuchprogram" } },
      list: { command: "sleep 999", health: { ...health, command: ["nosuchprogram"] } },
      prompt: { command: "printf '\\033[1mName\\033[0m? '; sleep 999", ready: { log: "^Name\\? $" } },
      long: { command: "printf 'Error: %09000d end\\n' 7", ready: "exit" },
    },
  });
  await until("it has been probed often", () => project.read("tries").length > 5);
  for (const path of ["shell", "list"]) {
    expect(await project.child(path)).toMatchObject({
      state: "running",
      restarts: 0,
      health: Health.DEGRADED,
      detail: expect.stringContaining("its probe cannot be run"),
    });
  }
  const { lastRun } = await project.supervisor.explainChild({ path: "long" });
  expect(lastRun.lastLines).toEqual([expect.stringMatching(/^Error: 0{1000,} … 0{1000,}7 end$/)]);
  const follower = project.spawn("logs", "prompt", "-f");
  await until("the prompt is shown", () => follower.stdout.endsWith("| Name? "));
});
