import { expect, onTestFinished, test, vi } from "vitest";
import { sleep } from "../../../../lib/async/wait.ts";
import { SteadyClock } from "../../../../lib/clock.ts";
import { Monitor } from "./monitor.ts";

test("a `ready` command that needs 15 s passes within the usual timeout", async () => {
  vi.useFakeTimers();
  onTestFinished(() => vi.useRealTimers());
  const clock = new SteadyClock(0, () => Date.now());
  setInterval(() => clock.nowMs(), 1000);
  const ready = {
    kind: "probe",
    probe: { kind: "command", command: "slow" },
    intervalMs: null,
    timeoutMs: 60_000,
  };
  const run = {
    recipe: { program: { ready, health: null } },
    record: { awaitedPidFile: null },
    send() {},
    async runBeside(_, signal) {
      await sleep(15_000, signal);
      return { exit: signal.aborted ? undefined : { kind: "code", code: 0 } };
    },
  };
  const events = [];
  const monitor = new Monitor(run, { clock, mask: (text) => text }, ({ type }) => events.push(type));
  void monitor.watch(false);
  await vi.advanceTimersByTimeAsync(24_000);
  expect([events, monitor.problem]).toEqual([[], "its command did not finish in time"]);
  await vi.advanceTimersByTimeAsync(2000);
  expect(events).toEqual(["ready"]);
  monitor.end();
});

test("each `delay` holds back the first probe alone", async () => {
  vi.useFakeTimers({ now: 0 });
  onTestFinished(() => vi.useRealTimers());
  const clock = new SteadyClock(0, () => Date.now());
  setInterval(() => clock.nowMs(), 1000);
  const probe = { kind: "command", command: "probe" };
  const ready = { kind: "probe", probe, intervalMs: null, timeoutMs: 60_000, delayMs: 5000 };
  const health = { probe, intervalMs: 2000, timeoutMs: 1000, failures: 1, delayMs: 30_000 };
  const triedAtMs = [];
  const run = {
    recipe: { program: { ready, health } },
    record: { awaitedPidFile: null },
    send() {},
    async runBeside() {
      triedAtMs.push(Date.now());
      return { exit: { kind: "code", code: 0 } };
    },
  };
  const monitor = new Monitor(run, { clock, mask: (text) => text }, () => {});
  void monitor.watch(false);
  await vi.advanceTimersByTimeAsync(38_000);
  expect(triedAtMs).toEqual([5000, 35_000, 37_000]);
  monitor.end();
});
