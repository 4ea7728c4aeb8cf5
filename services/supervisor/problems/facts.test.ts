import { expect, test } from "vitest";
import { describeReadiness } from "./facts.ts";

test("the wait for `ready.log` is named for a child, and not for one of Heartwood's own services", () => {
  const ready = { kind: "log", pattern: "listening", timeoutMs: 1000 } as const;
  expect(describeReadiness("systems/web", ready)).toContain("`ready.log`");
  expect(describeReadiness("system/gateway", ready)).toBeUndefined();
});
