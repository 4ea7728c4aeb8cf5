import { expect, test } from "vitest";
import { quietAfter } from "./progress.ts";

const TIMEOUT_MS = 600_000;
const LOOK = { elapsedMs: 1000, isWell: false, isCutOff: false };

test("quiet time adds up, and any progress clears it", () => {
  expect(quietAfter(5000, LOOK, TIMEOUT_MS)).toBe(6000);
  expect(quietAfter(5000, { ...LOOK, isWell: true }, TIMEOUT_MS)).toBe(0);
});

test("a night's sleep counts as little more than one look, even against a short timeout", () => {
  const night = { ...LOOK, elapsedMs: 8 * 3_600_000 };
  expect(quietAfter(0, night, TIMEOUT_MS)).toBe(1500);
  expect(quietAfter(0, night, 1000)).toBe(150);
});

test("an outage of heartbeats is not counted, and leaves the run time to be heard again", () => {
  const outage = { ...LOOK, isCutOff: true };
  expect(quietAfter(5000, outage, TIMEOUT_MS)).toBe(5000);
  expect(quietAfter(TIMEOUT_MS - 1, outage, TIMEOUT_MS)).toBe(TIMEOUT_MS - 60_000);
  expect(quietAfter(900, outage, 1000)).toBe(0);
});
