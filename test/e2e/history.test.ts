import { expect, test } from "vitest";
import { HeartbeatService } from "../../gen/heartwood/heartbeat/v1/heartbeat_pb.ts";
import { Project } from "../support/project.ts";
import { until } from "../support/until.ts";

const HOARDER = `
  import { openSync } from "node:fs";
  globalThis.kept = Buffer.alloc(100 * 1024 * 1024, 1);
  for (let files = 0; files < 200; files++) openSync("/dev/null");
  setInterval(() => fetch(process.env.HEARTWOOD_PING_URL).catch(() => {}), 200);
`;

test("history holds a whole family's use and its heartbeats, and outlasts the collector", async () => {
  const project = await Project.start(
    {
      children: {
        app: {
          children: {
            // The shell stays, so all that is measured belongs to a descendant.
            hoarder: {
              command: `"${process.execPath}" hoarder.mjs; true`,
              ready: "heartbeat",
              heartbeat: true,
            },
          },
        },
      },
    },
    { "hoarder.mjs": HOARDER },
  );
  const collector = project.client("heartbeat-collector", HeartbeatService);
  const point = await until("a sample shows what the child hoards", async () => {
    await project.children();
    const { points } = await collector.readHistory({ path: "app/hoarder" });
    return points.find(({ handles, heartbeatsPerMinute }) => handles > 200 && heartbeatsPerMinute > 0);
  });
  const [{ last }] = (await collector.listHeartbeats({})).senders;
  expect([last.processId, last.timestamp > 0n]).toEqual(["app/hoarder", true]);
  expect(point.peakMemoryBytes).toBeGreaterThan(100 * 1024 * 1024);
  expect((await collector.readHistory({ path: "system/supervisor" })).points[0].handles).toBeGreaterThan(3);
  expect(await project.metrics("heartbeat-collector")).toMatch(
    /^heartwood_heartbeat_age_seconds\{path="app\/hoarder"\} [\d.]+$/m,
  );
  await expect(collector.readHistory({ window: { seconds: 15n * 86_400n } })).rejects.toThrow(
    "at most 14 days",
  );

  await project.untilReplaced(await project.kill("system/heartbeat-collector"));
  const { points } = await until("the collector answers", () => collector.readHistory({ path: "app" }));
  expect(points.find(({ time }) => time.seconds === point.time.seconds).handles).toBeGreaterThan(200);
});
