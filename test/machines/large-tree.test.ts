// What must not cost more in a large tree. It counts system calls, which do not depend on the machine's load.
import { readFileSync } from "node:fs";
import { expect, test } from "vitest";
import { Project } from "../support/project.ts";
import { until } from "../support/until.ts";

const CHILDREN = 200;

const readsOf = (pid) =>
  Number(/^syscr: (\d+)/m.exec(readFileSync(`/proc/${pid}/task/${pid}/io`, "utf8"))[1]);

test("a launcher that has inherited many children looks only at the one that has ended", async () => {
  const project = await Project.start({
    children: { idle: { command: ["sleep", "1000"], replicas: CHILDREN } },
  });
  await project.ok("upgrade");
  const { launcherPid } = await project.supervisor.getInstance({});
  const end = async (path) => {
    const { pid } = await project.child(path);
    await project.kill(path);
    await until("its exit is recorded", () => project.read(".heartwood/exits").includes(`\n${pid} `));
  };
  await end("idle.1");
  const before = readsOf(launcherPid);
  await end("idle.2");
  expect(readsOf(launcherPid) - before).toBeLessThan(CHILDREN);
});
