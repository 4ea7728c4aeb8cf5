import { expect, test } from "vitest";
import { Driver } from "../state/driver.ts";
import { Store } from "../state/store.ts";
import { FLAPPING } from "./core/troubles.ts";
import { Troubles } from "./troubles.ts";

test("the supervisor's own crashes leave nothing to watch, until they are a trouble", () => {
  const store = new Store(":memory:");
  const troubles = new Troubles({ store, driver: new Driver(store) });
  const quiet = Array.from({ length: FLAPPING.failures }, () => {
    troubles.onSupervisorStart("it was killed by SIGKILL");
    return troubles.isQuiet;
  });
  expect(quiet.indexOf(false)).toBe(FLAPPING.failures - 1);
});
