import { expect, test } from "vitest";
import { advance, initialState } from "./machine.ts";

const PLAIN = {
  hasStopCommand: false,
  stopTarget: "main",
  stopTimeoutMs: 5000,
  hasReady: false,
  mayFinish: false,
  hasBeforeStart: false,
  hasAfterStop: false,
};
const HOOKED = { ...PLAIN, hasBeforeStart: true, hasAfterStop: true };
const DOCKER = { ...PLAIN, hasStopCommand: true };
const SURVIVOR = { pid: 7, startTime: "1" };

const code = (code) => ({ type: "exited", exit: { kind: "code", code } });
const killed = { type: "exited", exit: { kind: "signal", signal: "SIGKILL" } };
const spawned = { type: "spawned", awaitsPidFile: false };
const ready = { type: "ready", ageMs: 0 };
const stop = { type: "stop", main: "alive" };
const tick = { type: "tick" };
const cleared = { type: "cleared", survivors: [], mainSurvives: false };
const gone = { type: "family_checked", isGone: true };
const commandEnded = { type: "command_ended" };
const prepared = { type: "prepared" };
const hookEnded = { type: "hook_ended" };
const hookFailed = { type: "hook_ended", problem: "exited with code 1" };
const killAll = { type: "kill", skipsCleanup: true };

/** Feeds the events in turn. A number moves the clock to that time. */
function play(rules, events, record = {}) {
  let [state, nowMs] = [initialState(record), 0];
  const steps = [];
  const effects = [];
  for (const event of events) {
    if (typeof event === "number") {
      nowMs = event;
      continue;
    }
    const next = advance(state, event, rules, nowMs);
    state = next.state;
    effects.push(...next.effects);
    steps.push([state.phase.kind, ...next.effects.map(({ type }) => type)].join(" "));
  }
  const of = (type) => effects.filter((effect) => effect.type === type);
  return { state, steps, of, end: of("finish")[0]?.end };
}

test("a crash kills the rest of the family before the run ends", () => {
  const { steps, end, of } = play(PLAIN, [{ type: "prepared" }, spawned, ready, code(3), cleared]);
  expect(steps).toEqual(["preparing spawn", "spawned", "ready", "clearing kill_family", "ended finish"]);
  expect(of("kill_family")).toMatchObject([{ killsMain: false }]);
  expect(end).toEqual({ kind: "exited", exit: { kind: "code", code: 3 } });
});

test("a stop asks the main process first, and then the family", () => {
  const { steps, of } = play(PLAIN, [spawned, 100, stop, stop, code(0), gone]);
  expect(steps.slice(1)).toEqual([
    "stopping_main set_timer signal save",
    "stopping_main",
    "stopping_family await_family",
    "ended finish",
  ]);
  expect(of("save")).toMatchObject([{ change: { stopByMs: 5100 } }]);
});

test.each([
  ["main process", PLAIN, [stop]],
  ["family", PLAIN, [stop, code(0)]],
  ["stop command", DOCKER, [stop]],
])("a %s that outlasts the timeout is killed, and the exit says so", (_, rules, stopping) => {
  const { steps, end } = play(rules, [spawned, ...stopping, 4999, tick, 5000, tick, cleared, killed]);
  expect(steps.filter((step) => step.includes("kill_family"))).toEqual(["clearing notice kill_family"]);
  expect(steps.indexOf("clearing notice kill_family")).toBe(stopping.length + 2);
  expect(end.exit.killedAfterMs).toBe(5000);
});

test("a run that the last supervisor asked to stop is not asked again, and keeps its deadline", () => {
  const events = [spawned, 1000, { ...stop, askedUntilMs: 1500 }, code(1), gone];
  const { steps, of } = play(DOCKER, events, { hasStarted: true, stopByMs: 1500 });
  expect(steps.slice(1)).toEqual(["stopping_main set_timer", "stopping_family await_family", "ended finish"]);
  expect(of("set_timer")).toMatchObject([{ atMs: 1500 }]);
});

test("the signal is sent only if the stop command fails", () => {
  expect(play(DOCKER, [spawned, stop, commandEnded]).steps.slice(1)).toEqual([
    "stop_command set_timer run_stop_command",
    "stopping_main save",
  ]);
  const failed = play(DOCKER, [spawned, stop, { ...commandEnded, problem: "it exited with code 1" }]);
  expect(failed.steps.at(-1)).toBe("stopping_main notice signal save");
});

test("no deadline is stored while the stop command may yet be needed", () => {
  expect(play(DOCKER, [spawned, ready, { ...stop, main: "gone" }]).of("save")).toEqual([]);
});

test("a main process that we may not signal is not waited for, and is left as a survivor", () => {
  const survived = { type: "cleared", survivors: [SURVIVOR], mainSurvives: true };
  const events = [spawned, { ...stop, main: "out_of_reach" }, { ...gone, isGone: false }, survived];
  expect(play(PLAIN, events).of("finish")).toEqual([
    { type: "finish", end: { kind: "exited", exit: { kind: "unknown" } }, survivors: [SURVIVOR] },
  ]);
});

test.each([
  ["it had stayed up", true, DOCKER, [ready, 1000, tick, code(1)]],
  ["it was ready by its own `ready`", true, { ...DOCKER, hasReady: true }, [ready, code(1)]],
  ["it was killed at once", true, DOCKER, [ready, killed]],
  [
    "it was gone before the stop came",
    true,
    DOCKER,
    [ready, 1000, tick, { ...stop, main: "gone" }, code(1), gone],
  ],
  ["it gave up at once", false, DOCKER, [ready, 999, tick, code(1)]],
  ["it was never ready", false, { ...DOCKER, hasReady: true }, [killed]],
  ["its work was done", false, { ...DOCKER, mayFinish: true }, [ready, 1000, tick, code(0)]],
  ["the command has been run", false, DOCKER, [ready, 1000, tick, stop, commandEnded, code(1), gone]],
  [
    "a shutdown has no time left",
    false,
    DOCKER,
    [ready, 1000, tick, { type: "kill", skipsCleanup: true }, killed],
  ],
])("when %s, the stop command runs after the end: %s", (_, runs, rules, events) => {
  const { of, state } = play(rules, [spawned, ...events, cleared, commandEnded]);
  expect([of("report_fault").length, of("run_cleanup").length]).toEqual(runs ? [1, 1] : [0, 0]);
  expect(state.phase.kind).toBe("ended");
});

test("survivors are killed once more after the cleanup, which runs only once", () => {
  const survived = { ...cleared, survivors: [SURVIVOR] };
  const { steps, of } = play(DOCKER, [spawned, code(1), survived, commandEnded, cleared], {
    hasStarted: true,
  });
  expect(steps.slice(2)).toEqual([
    "cleanup report_fault run_cleanup",
    "clearing kill_family",
    "ended finish",
  ]);
  expect(of("finish")).toMatchObject([{ survivors: [] }]);
});

test("a program that daemonises goes on as the process that its pid file names", () => {
  const daemonised = [{ ...spawned, awaitsPidFile: true }, code(0), { type: "main_not_found" }];
  const { state } = play(PLAIN, [...daemonised, { type: "main_found", isAnotherProcess: true }]);
  expect([state.phase.kind, state.exit]).toEqual(["spawned", undefined]);
  const empty = play(PLAIN, [...daemonised, { type: "main_not_found", problem: "it left nothing" }, cleared]);
  expect(empty.end).toEqual({ kind: "cannot_start", problem: "it left nothing" });
});

test("a run that ended while no supervisor ran gets its cleanup, unless the machine has restarted", () => {
  const stepsOf = (isOfThisBoot) =>
    play(DOCKER, [{ type: "found_dead", exit: { kind: "unknown" }, isOfThisBoot }, cleared], {
      hasStarted: true,
    }).steps;
  expect(stepsOf(true)).toEqual(["leftover", "cleanup report_fault run_cleanup"]);
  expect(stepsOf(false)).toEqual(["ended finish", "ended"]);
});

test("the hooks come before the spawn and after the family is gone, and a crash is told at once", () => {
  const { steps, end, of } = play(HOOKED, [prepared, hookEnded, spawned, code(3), cleared, hookFailed]);
  expect(steps).toEqual([
    "before_start save run_hook",
    "preparing spawn",
    "spawned",
    "clearing kill_family",
    "after_stop save report_fault run_hook",
    "ended save finish",
  ]);
  expect(end).toEqual({ kind: "exited", exit: { kind: "code", code: 3 } });
  expect(of("save").map(({ change }) => change)).toEqual([
    { hasBegun: true },
    { end },
    { afterStop: "failed" },
  ]);
});

test.each([
  ["before_start fails", [hookFailed], "cannot_start"],
  ["it is stopped during before_start", [stop], "cancelled"],
  ["the spawn fails", [hookEnded, { type: "spawn_failed", problem: "p" }], "cannot_start"],
  ["it is stopped", [hookEnded, spawned, stop, code(0), gone], "exited"],
  ["it is killed for a limit", [hookEnded, spawned, { type: "kill" }, killed, cleared], "exited"],
])("after_stop runs when %s, and no stop cuts it short", (_, events, kind) => {
  const waiting = [prepared, ...events, stop, { type: "kill" }];
  expect(play(HOOKED, waiting).state.phase.kind).toBe("after_stop");
  const { of, end } = play(HOOKED, [...waiting, hookEnded]);
  expect(of("run_hook").map(({ hook }) => hook)).toEqual(["before_start", "after_stop"]);
  expect(end.kind).toBe(kind);
});

test("a run that is stopped before its first hook has none", () => {
  expect(play(HOOKED, [stop]).steps).toEqual(["ended finish"]);
});

test("after_stop follows the stop command of a crash", () => {
  const events = [spawned, code(1), cleared, commandEnded];
  const { steps } = play({ ...HOOKED, hasStopCommand: true }, events, { hasStarted: true });
  expect(steps.slice(2).map((step) => step.split(" ")[0])).toEqual(["cleanup", "after_stop"]);
});

test("when everything is killed, after_stop is skipped or cut short, and an event says so", () => {
  expect(play(HOOKED, [prepared, killAll]).steps.at(-1)).toBe("ended notice finish");
  expect(play(HOOKED, [spawned, killAll, killed, cleared]).steps.at(-1)).toBe("ended notice finish");
  expect(play(HOOKED, [spawned, killed, cleared, killAll]).steps.at(-1)).toBe("ended notice finish");
});

test("the next supervisor runs an after_stop that had not ended, even after a reboot, and keeps the run's end", () => {
  const end = { kind: "exited", exit: { kind: "code", code: 3 } };
  for (const isOfThisBoot of [true, false]) {
    const events = [{ type: "found_dead", exit: { kind: "unknown" }, isOfThisBoot }, cleared, hookEnded];
    const rules = { ...HOOKED, hasStopCommand: true };
    const cut = play(rules, events, { hasStarted: true, end });
    expect([cut.of("run_hook").length, cut.of("run_cleanup").length, cut.end]).toEqual([1, 0, end]);
    const done = play(rules, events, { hasStarted: true, end, afterStop: "succeeded" });
    expect([done.of("run_hook").length, done.end]).toEqual([0, end]);
  }
});

test("a run that stops by itself gets no signal, but only its time to stop", () => {
  const { steps, end } = play(PLAIN, [
    spawned,
    ready,
    100,
    { type: "stopping_itself" },
    stop,
    5100,
    tick,
    cleared,
    killed,
  ]);
  expect(steps.slice(2, 5)).toEqual([
    "stopping_main set_timer save",
    "stopping_main",
    "clearing notice kill_family",
  ]);
  expect(end.exit.killedAfterMs).toBe(5000);
});

test("a stop is extended from the time of asking, is never shortened, and stays so for the next supervisor", () => {
  const extend = (byMs) => ({ type: "extend_stop", byMs });
  const asked = [spawned, extend(60_000), stop, 4000, extend(6000), extend(1), 9999, tick];
  const { state, of } = play(PLAIN, asked);
  expect(state.phase).toMatchObject({ kind: "stopping_main", untilMs: 10_000 });
  expect(play(PLAIN, [...asked, 10_000, tick, cleared, killed]).end.exit.killedAfterMs).toBe(10_000);
  const record = of("save").at(-1).change;
  const adopted = play(PLAIN, [spawned, 4000, { ...stop, askedUntilMs: record.stopByMs }], record);
  expect(adopted.state.phase.untilMs).toBe(10_000);
});

test("every event has an answer in every state that can be reached", () => {
  const events = [
    ...[spawned, ready, stop, tick, cleared, gone, commandEnded, killed, code(0), code(1)],
    ...[prepared, hookEnded, hookFailed, { type: "stopping_itself" }],
    { ...spawned, awaitsPidFile: true },
    { type: "spawn_failed", problem: "p" },
    { type: "found_dead", exit: { kind: "unknown" }, isOfThisBoot: true },
    { type: "main_found", isAnotherProcess: true },
    { type: "main_not_found", problem: "p" },
    { ...stop, main: "gone" },
    { ...stop, main: "out_of_reach" },
    { type: "kill", skipsCleanup: false },
    { type: "kill", skipsCleanup: true },
    { ...commandEnded, problem: "p" },
    { ...gone, isGone: false },
    { ...cleared, survivors: [SURVIVOR] },
  ];
  const phases = new Set();
  for (const rules of [PLAIN, DOCKER, { ...HOOKED, hasStopCommand: true }]) {
    const states = new Map([["first", initialState({})]]);
    for (const state of states.values()) {
      phases.add(state.phase.kind);
      for (const [event, nowMs] of events.flatMap((each) => [
        [each, 0],
        [each, 5000],
      ])) {
        const next = advance(state, event, rules, nowMs);
        const count = (...types) => next.effects.filter(({ type }) => types.includes(type)).length;
        const hasEnded = state.phase.kind === "ended";
        expect(count("finish")).toBe(Number(!hasEnded && next.state.phase.kind === "ended"));
        if (hasEnded) expect(next).toEqual({ state, effects: [] });
        if (!["preparing", "before_start"].includes(state.phase.kind)) expect(count("spawn")).toBe(0);
        if (state.cleanup === "never") expect(count("run_cleanup")).toBe(0);
        if (count("run_cleanup", "run_stop_command") > 0) expect(next.state.cleanup).toBe("never");
        if (count("finish") > 0 && rules.hasAfterStop && state.phase.kind !== "preparing")
          expect(next.state.afterStop).not.toBe("due");
        states.set(JSON.stringify(next.state), next.state);
      }
      // Whatever came before, a kill and the answers to its effects end the run.
      const ending = [{ type: "kill", skipsCleanup: true }, cleared, killed];
      expect(ending.reduce((last, event) => advance(last, event, rules, 0).state, state).phase.kind).toBe(
        "ended",
      );
    }
  }
  expect(phases.size).toBe(13);
});
