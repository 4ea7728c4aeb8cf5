import { expect, test } from "vitest";
import { Metrics } from "./metrics.ts";

async function linesOf(metrics: Metrics, isTrusted = true): Promise<string[]> {
  const { text } = await metrics.scrape(isTrusted);
  return text.split("\n").filter((line) => /^\w/.test(line));
}

test("what is counted and observed before the first scrape is in it, and is not doubled by the next", async () => {
  const metrics = new Metrics();
  const calls = metrics.counter("calls_total", "Calls.", ["peer", "code"]);
  metrics.counter("sweeps_total", "Sweeps.");
  const observe = metrics.histogram("wait_seconds", "Waits.", [], [1]);
  calls.inc({ peer: "a", code: "OK" });
  calls.inc({ code: "OK", peer: "a" }, 2);
  calls.inc({ peer: "aO", code: "K" }, 0);
  observe({}, 0.5);
  await expect
    .poll(() => linesOf(metrics))
    .toEqual([
      'calls_total{peer="a",code="OK"} 3',
      'calls_total{peer="aO",code="K"} 0',
      "sweeps_total 0",
      'wait_seconds_bucket{le="1"} 1',
      'wait_seconds_bucket{le="+Inf"} 1',
      "wait_seconds_sum 0.5",
      "wait_seconds_count 1",
    ]);
  calls.inc({ peer: "a", code: "OK" });
  observe({}, 2);
  expect(await linesOf(metrics)).toEqual(
    expect.arrayContaining(['calls_total{peer="a",code="OK"} 4', "wait_seconds_count 2"]),
  );
});

test("a metric that is added after a scrape is in the next, and a restricted one only for the trusted", async () => {
  const metrics = new Metrics();
  metrics.gauge("open", "Open.", () => 1);
  expect(await linesOf(metrics)).toEqual(["open 1"]);
  metrics.gauge("dollars", "Dollars.", () => 2);
  metrics.restrict("dollars");
  expect([await linesOf(metrics), await linesOf(metrics, false)]).toEqual([
    ["open 1", "dollars 2"],
    ["open 1"],
  ]);
});
