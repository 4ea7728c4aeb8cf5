import { expect, test } from "vitest";
import { Rig } from "../../../test/simulation/rig.ts";
import { nextDeadlineMs, step } from "./step.ts";

const HOUR_MS = 3_600_000;

test("a rest goes on while the machine sleeps, and a clock that is put back does not lengthen it", () => {
  const rig = new Rig({ effect() {} });
  rig.configure({ children: { a: { command: "x" } } });
  rig.send({ type: "stop_for", path: "a", forMs: 2 * HOUR_MS, what: "it was asked for" });
  const tick = (nowMs, wallMs) => step(rig.tree, [{ type: "tick" }], { nowMs, wallMs });
  const spawns = ({ effects }) => effects.some(({ type }) => type === "spawn");

  const woken = tick(1000, HOUR_MS);
  expect(spawns(woken)).toBe(false);
  expect(nextDeadlineMs(woken.tree)).toBe(1000 + HOUR_MS);
  expect(spawns(tick(1000, 2 * HOUR_MS))).toBe(true);
  expect(spawns(tick(2 * HOUR_MS, -24 * HOUR_MS))).toBe(true);
});
