// It waits out the 15 s for which a service may fail its probe, so it has a file to itself.
import { expect, test } from "vitest";
import { sleeper } from "../support/children.ts";
import { isAlive } from "../support/processes.ts";
import { Project } from "../support/project.ts";
import { until } from "../support/until.ts";

test("a service that stays frozen is replaced by the supervisor, and a frozen supervisor by the launcher", async () => {
  const [one, other] = [
    await Project.start({ children: { child: sleeper() } }),
    await Project.start({ children: { child: sleeper() } }),
  ];
  const children = [await one.child("child"), await other.child("child")];
  const gateway = await one.kill("system/gateway", "SIGSTOP");
  const supervisor = await other.kill("system/supervisor", "SIGSTOP");

  await one.untilReplaced(gateway);
  expect(await one.ok("why", "system/gateway")).toContain("no answer for 15s");
  await until("the frozen supervisor is gone", () => !isAlive(supervisor.pid));
  expect(await other.ok("why", "system/supervisor")).toContain("stopped answering");
  expect([(await one.child("child")).pid, (await other.child("child")).pid]).toEqual(
    children.map(({ pid }) => pid),
  );
});
