import { expect, test } from "vitest";
import { afterMessage, parseMessage, shownStatus } from "./message.ts";
import { heartbeatOf } from "./watchdog.ts";

const heard = (...texts) => texts.map(parseMessage).reduce(afterMessage, {});

test("a message's lines are read, and what is unknown or malformed is ignored", () => {
  expect(parseMessage("READY=1\nSTATUS=a=b\nMAINPID=42\nEXTEND_TIMEOUT_USEC=1500\nX=1\n\0")).toMatchObject({
    isReady: true,
    status: "a=b",
    mainPid: 42,
    extendMs: 2,
  });
  expect(parseMessage("READY=10\nMAINPID=-1\nEXTEND_TIMEOUT_USEC=1e9\nWATCHDOG=0\nSTATUS")).toEqual(
    parseMessage(""),
  );
  expect(parseMessage("EXTEND_TIMEOUT_USEC=18446744073709551615").extendMs).toBe(2 ** 31 - 1);
});

test("what a run has said holds until it says otherwise", () => {
  expect(heard("STATUS=loading", "READY=1", "WATCHDOG=1")).toEqual({ isReady: true, status: "loading" });
  expect(heard("STATUS=loading", "STATUS=").status).toBe("");
  expect(heard("READY=1\nSTOPPING=1")).toEqual({});
  expect(heard("READY=1", "STOPPING=1", "READY=1").isStopping).toBe(true);
});

test("a message that changes nothing is not stored", () => {
  const before = heard("READY=1\nSTATUS=up");
  expect(afterMessage(before, parseMessage("WATCHDOG=1\nREADY=1\nSTATUS=up"))).toBe(before);
});

test("a long status is cut between characters", () => {
  expect(shownStatus("😀".repeat(600))).toBe(`${"😀".repeat(500)}…`);
});

test("a program that pings at half its timeout is on time, and can change that timeout", () => {
  const program = { ready: { kind: "notify" }, heartbeat: { intervalMs: 10_000, timeoutMs: 30_000 } };
  expect(heartbeatOf(program)).toEqual({ intervalMs: 20_000, timeoutMs: 30_000 });
  expect(heartbeatOf(program, { watchdogMs: 3000 })).toEqual({ intervalMs: 2000, timeoutMs: 3000 });
  expect(heartbeatOf(program, { watchdogMs: 0 })).toBeNull();
  expect(heartbeatOf({ ...program, heartbeat: null })).toBeNull();
  expect(heartbeatOf({ ...program, ready: { kind: "spawn" } })).toBe(program.heartbeat);
});
