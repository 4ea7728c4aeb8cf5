import { expect, test } from "vitest";
import { lastRunOf } from "./last-run.ts";

const TERMINATED = { kind: "exited", exit: { kind: "signal", signal: "SIGTERM" } };
const failure = (fault, path = "a") => ({ path, run: 1, wallMs: 0, fault });
const crash = { kind: "exit", exit: { kind: "code", code: 3 } };

test.each([
  [{ kind: "exited", exit: crash.exit }, undefined, { cause: "exit", exitCode: 3, signal: undefined }],
  [
    TERMINATED,
    { kind: "failure", failure: failure({ kind: "silent", timeoutMs: 30_000 }) },
    { cause: "silent", reason: "sent no heartbeat for 30s", signal: "SIGTERM", exitCode: undefined },
  ],
  [
    TERMINATED,
    { kind: "sibling", failure: failure(crash, "b"), strategy: "one_for_all" },
    { cause: "sibling", reason: expect.stringContaining("its sibling b exited with code 3") },
  ],
  [TERMINATED, { kind: "outside", what: "`stop a` was asked for", wallMs: 0 }, { cause: "command" }],
  [
    { kind: "cannot_start", problem: "p" },
    undefined,
    { cause: "cannot_start", reason: "could not start: p" },
  ],
])("the file gives the cause and the exit: %#", (end, cause, expected) => {
  expect(lastRunOf({ run: 1, end, cause, startWallMs: 0, endWallMs: 1, lastLines: [] })).toMatchObject(
    expected,
  );
});
