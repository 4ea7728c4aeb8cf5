import { expect, test } from "vitest";
import { anchorFor, timeAt, wallTimeOf } from "./clock.ts";

const HOUR_MS = 3_600_000;
const WALL_MS = 1e12;
const first = anchorFor(null, { bootId: "a", uptimeMs: 1000, wallMs: WALL_MS }, 0);
const passedBy = (anchor, reading) => timeAt(anchorFor(anchor, reading, anchor.atMs), reading) - first.atMs;

test.for([48, -48])("a wall clock that jumps by %i hours moves no window, even after a reboot", (hours) => {
  const jumped = { bootId: "a", uptimeMs: 6000, wallMs: WALL_MS + hours * HOUR_MS };
  const anchor = anchorFor(first, jumped, first.atMs);
  expect(passedBy(first, jumped)).toBe(5000);
  expect(wallTimeOf(anchor, first.atMs + 5000)).toBe(jumped.wallMs);
  expect(passedBy(anchor, { bootId: "b", uptimeMs: 9000, wallMs: jumped.wallMs + HOUR_MS })).toBe(
    5000 + HOUR_MS,
  );
});

test("it runs while Heartwood is down, and needs no write while the clocks agree", () => {
  const later = { bootId: "a", uptimeMs: 1000 + HOUR_MS, wallMs: WALL_MS + HOUR_MS + 30 };
  expect(anchorFor(first, later, first.atMs)).toBe(first);
  expect(passedBy(first, later)).toBe(HOUR_MS);
});

test("a machine that starts with its clock in the past does not set it back", () => {
  const reading = { bootId: "b", uptimeMs: 1000, wallMs: 0 };
  expect(timeAt(anchorFor(first, reading, first.atMs + HOUR_MS), reading)).toBe(first.atMs + HOUR_MS);
});
