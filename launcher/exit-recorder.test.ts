import { afterEach, expect, test, vi } from "vitest";
import { ExitRecorder } from "./exit-recorder.ts";

afterEach(() => vi.useRealTimers());

function setUp() {
  vi.useFakeTimers();
  const pending = [];
  const recorded = [];
  const exits = { watch: () => true, takeAll: () => pending.splice(0) };
  const recorder = new ExitRecorder(exits, (ended) => recorded.push(...ended));
  const end = (pid, code) => pending.push([pid, { kind: "code", code }]);
  return {
    recorder,
    end,
    lines: () => recorded.map((each) => `${each.pid} ${each.startTime} ${each.exit.code}`),
  };
}

test("exits are recorded from one supervisor's end until the next has begun, each under its own process", () => {
  const { recorder, end, lines } = setUp();
  for (const pid of [10, 11, 12]) recorder.watch({ pid, startTime: "first" });
  end(10, 1);
  recorder.watch({ pid: 10, startTime: "second" });
  expect(lines()).toEqual([]);
  recorder.start();
  expect(lines()).toEqual(["10 first 1"]);
  end(10, 0);
  end(11, 7);
  vi.advanceTimersToNextTimer();
  recorder.stop();
  end(12, 3);
  vi.advanceTimersByTime(1000);
  expect(lines()).toEqual(["10 first 1", "10 second 0", "11 first 7"]);
});

test("only the latest exits are kept while a supervisor runs", () => {
  const { recorder, end, lines } = setUp();
  for (let pid = 1; pid <= 3000; pid++) {
    recorder.watch({ pid, startTime: "t" });
    end(pid, 0);
  }
  recorder.start();
  expect([lines().length, lines().at(-1)]).toEqual([1000, "3000 t 0"]);
});
