import { expect, onTestFinished, test } from "vitest";
import { plainGroup, plainProcess } from "../config/plan.ts";
import { TOP } from "../tree/model.ts";
import { Driver } from "./driver.ts";
import { Store } from "./store.ts";

test("it is timing while a part waits on its clock, or the tree has a deadline", () => {
  const driver = new Driver(new Store(":memory:"));
  onTestFinished(() => driver.stop());
  expect(driver.isTiming).toBe(false);
  const cancel = driver.clock.at(60_000, () => {});
  expect(driver.isTiming).toBe(true);
  cancel();
  expect(driver.isTiming).toBe(false);
  const plan = plainGroup(TOP, "one_for_one", [plainProcess("web", "1", { readyTimeoutMs: 60_000 })]);
  driver.start([{ type: "configure", plan, what: "it came up" }]);
  expect(driver.isTiming).toBe(true);
});
