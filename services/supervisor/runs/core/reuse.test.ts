import { expect, test } from "vitest";
import { isReusable, REUSE } from "./reuse.ts";

const IDLE = { members: [1], activity: 5e9, wasIdle: true, atMs: 0 };

test.each([
  ["limited", "has not run", true, IDLE, 119_000, 0],
  ["limited", "has run at all", false, IDLE, 1000, 1],
  ["limited", "was measured long ago", false, IDLE, 120_000, 0],
  ["shown", "has not run", true, IDLE, 599_000, 0],
  ["shown", "has run at all", false, IDLE, 1000, 1],
  ["shown", "may have forked while it was measured", false, { ...IDLE, wasIdle: false }, 1000, 0],
  ["shown", "had no process yet", false, { ...IDLE, members: [] }, 1000, 0],
  ["service", "has run a little", true, { ...IDLE, wasIdle: false }, 1000, 9e6],
  ["service", "has run for longer", false, IDLE, 1000, 10e6],
  ["service", "has lost a process", false, IDLE, 1000, Number.NaN],
])("the measurement of a %s family that %s holds: %s", (rule, _, holds, measured, nowMs, usedNs) => {
  expect(isReusable(measured, REUSE[rule], nowMs, () => measured.activity + usedNs)).toBe(holds);
});
