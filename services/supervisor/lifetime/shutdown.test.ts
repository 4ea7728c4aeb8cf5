import { expect, test } from "vitest";
import { shutDown } from "./shutdown.ts";

test("a kill lets the event loop turn before each of its steps that are long in a large tree", async () => {
  const log = [];
  const scanned = new Error("the test ends at the scan");
  const deps = {
    applied: { config: { shutdown: { timeoutMs: 1000 }, pools: [], jobs: [] } },
    service: { folder: { writeTrouble() {} }, setServing() {} },
    jobs: { halt() {} },
    reporter: { tellShutdown() {} },
    flushUsage() {},
    driver: {
      clock: { sleep: () => new Promise(() => {}), abortAfter: () => new AbortController() },
      stepped: { until() {} },
      dispatch: () => log.push("stop"),
    },
    runner: { killAll: () => setTimeout(() => log.push("alive")) },
    host: {
      marked() {
        log.push("scan");
        throw scanned;
      },
    },
  };
  const killNow = new AbortController();
  killNow.abort();
  setImmediate(() => setImmediate(() => log.push("answered")));
  await expect(shutDown(deps, { what: "a test" }, false, killNow)).rejects.toBe(scanned);
  expect(log).toEqual(["answered", "stop", "alive", "scan"]);
});
