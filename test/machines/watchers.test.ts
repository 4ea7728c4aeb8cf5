// It waits out the 15 s for which a service may fail its probe, so it has a file to itself.
import { expect, test } from "vitest";
import { CauseKind, Role } from "../../gen/heartwood/supervisor/v1/supervisor_pb.ts";
import { sleeper } from "../support/children.ts";
import { isAlive } from "../support/processes.ts";
import { Project } from "../support/project.ts";
import { until } from "../support/until.ts";

/** Loaded into every service: the first collector's timer for its next sweep never fires. */
const STALL = `
const { existsSync, writeFileSync } = require("node:fs");
if (/heartbeat-collector/.test(process.argv[1]) && !existsSync(__dirname + "/stalled")) {
  writeFileSync(__dirname + "/stalled", "");
  const real = setTimeout;
  globalThis.setTimeout = (then, delayMs, ...rest) => real(then, delayMs === 123 ? 1e9 : delayMs, ...rest);
}`;

test("the supervisor replaces a frozen service and a collector whose sweep has stalled, and the launcher a frozen supervisor", async () => {
  const config = { children: { child: sleeper() }, heartbeat: { check_interval: "123ms" } };
  const one = await Project.create(config, { "stall.cjs": STALL });
  one.env.NODE_OPTIONS = `--require ${one.path("stall.cjs")}`;
  await one.up();
  const collector = await one.child("system/heartbeat-collector");
  const other = await Project.start(config);
  const children = [await one.child("child"), await other.child("child")];
  const gateway = await one.kill("system/gateway", "SIGSTOP");
  const supervisor = await other.kill("system/supervisor", "SIGSTOP");

  await one.untilReplaced(gateway);
  expect(await one.ok("why", "system/gateway")).toContain("no answer for 15s");
  await one.untilReplaced(collector);
  expect(await one.ok("why", "system/heartbeat-collector")).toContain("no sweep for 15s");
  await until("the frozen supervisor is gone", () => !isAlive(supervisor.pid));
  expect(await other.ok("why", "system/supervisor")).toContain("stopped answering");
  const starts = (await other.events()).filter(({ role }) => role === Role.SUPERVISOR_SERVICE);
  expect(starts.map(({ cause }) => cause)).toEqual([CauseKind.COMMAND, CauseKind.UNHEALTHY]);
  // Its sweeps had stalled too, through no fault of its own.
  expect((await other.child("system/heartbeat-collector")).restarts).toBe(0);
  expect([(await one.child("child")).pid, (await other.child("child")).pid]).toEqual(
    children.map(({ pid }) => pid),
  );
});
