import { expect, test } from "vitest";
import { describeFault } from "./wording.ts";

test("a run that began to stop by itself and was killed for being late is told as one", () => {
  const exit = { kind: "signal", signal: "SIGKILL" } as const;
  expect(describeFault({ kind: "exit", exit })).toBe("was killed by SIGKILL");
  expect(describeFault({ kind: "exit", exit: { ...exit, killedAfterMs: 2000 } })).toBe(
    "was killed by SIGKILL, as it had not stopped within its timeout of 2s",
  );
});
