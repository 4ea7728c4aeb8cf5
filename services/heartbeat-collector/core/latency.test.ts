import { expect, test } from "vitest";
import { Judge } from "./judge.ts";
import { Latency } from "./latency.ts";

/** When a child that never beats is found, in seconds, if the nth probe takes this long to be answered. */
function foundAt(tripMsOf) {
  const [judge, latency] = [new Judge(), new Latency()];
  judge.watch([{ path: "a", run: 1, intervalMs: 2000, firstTimeoutMs: 10_000, timeoutMs: 10_000 }], true, 0);
  for (let n = 0, nowMs = 0; nowMs < 100_000; n++) {
    const sentAtMs = nowMs;
    nowMs += tripMsOf(n);
    latency.note(nowMs - sentAtMs);
    for (const peer of ["supervisor", "gateway"]) judge.answered(peer, sentAtMs, nowMs, latency.lagMs);
    if (judge.takeVerdicts().some(({ level }) => level === "critical")) return nowMs / 1000;
  }
  return "never";
}

test("a connection that is always slow still lets silence be timed, up to a limit", () => {
  expect([200, 500, 800, 1600].map((tripMs) => foundAt(() => tripMs))).toEqual([10.6, 13, 14.4, "never"]);
});

test("an outage on a slow connection still gives everyone a fresh timeout", () => {
  expect(foundAt((n) => (n === 20 ? 3000 : 500))).toBe(24);
});
