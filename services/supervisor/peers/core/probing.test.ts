import { expect, test } from "vitest";
import { afterProbe, isToBeReplaced, nextProbeAtMs, type Probing, TRY_MS } from "./probing.ts";

/** Follows a service that is heard from every `signMs`, if at all, until it freezes. */
function follow(signMs, frozenAtMs) {
  let probing: Probing = { probedAtMs: 0 };
  let probesBefore = 0;
  for (let nowMs = 0; ; nowMs += 100) {
    const heardAtMs = signMs && Math.floor(Math.min(nowMs, frozenAtMs) / signMs) * signMs;
    if (nowMs < nextProbeAtMs(probing, heardAtMs)) continue;
    const hasFailed = nowMs >= frozenAtMs;
    probesBefore += Number(!hasFailed);
    probing = afterProbe(probing, 1, nowMs, hasFailed);
    if (isToBeReplaced(probing, nowMs + TRY_MS)) return { probesBefore, tookMs: nowMs + TRY_MS - frozenAtMs };
  }
}

test.each([5000, 10_000, 60_000, undefined])(
  "a service heard every %s ms is replaced 15 to 26 s after it freezes",
  (signMs) => {
    for (let frozenAtMs = 120_000; frozenAtMs < 180_000; frozenAtMs += 700) {
      const { tookMs } = follow(signMs, frozenAtMs);
      expect(tookMs).toBeGreaterThanOrEqual(15_000);
      expect(tookMs).toBeLessThanOrEqual(26_000);
    }
  },
);

test("only a service that is not heard from is probed", () => {
  expect([5000, 10_000, undefined].map((signMs) => follow(signMs, 95_000).probesBefore)).toEqual([0, 0, 9]);
});

test("a message does not end failed probes, but a passed probe or a new run does", () => {
  const failing = afterProbe({ probedAtMs: 0 }, 1, 10_000, true);
  expect(nextProbeAtMs(failing, 10_500)).toBe(11_000);
  expect(isToBeReplaced(afterProbe(failing, 1, 24_000, true), 25_000)).toBe(true);
  expect(isToBeReplaced(afterProbe(failing, 1, 24_000, false), 25_000)).toBe(false);
  expect(isToBeReplaced(afterProbe(failing, 2, 24_000, true), 25_000)).toBe(false);
});
