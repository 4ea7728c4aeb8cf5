// Each check passes a history that is right, and fails the nearest one that is wrong.
import { describe, expect, test } from "vitest";
import { ProblemKind } from "../../gen/heartwood/supervisor/v1/problems_pb.ts";
import { CauseKind } from "../../gen/heartwood/supervisor/v1/supervisor_pb.ts";
import { Random } from "../../test/simulation/random.ts";
import { drawFault } from "../plan.ts";
import { takesDown } from "../scenario.ts";
import { unsettled } from "./convergence.ts";
import { Audit, activeFaultsIn, PATIENCE } from "./problems.ts";
import { clashes, orphans, secondCopies } from "./processes.ts";
import { longestGapMs, missingReasons, needlessRestarts } from "./restarts.ts";
import { problemWith } from "./tasks.ts";

const start = (path, run, version = 0) => ({
  kind: "start",
  side: "child",
  path,
  run,
  pid: 100 + run,
  version,
});
const harm = (path, run, how = "SIGKILL") => ({ kind: "harm", path, run, how });
const edit = (path, version) => ({ kind: "edit", path, version });
const inOrder = (...entries) => entries.map((entry, atMs) => ({ ...entry, atMs }));
const seen = (path, run, pid = 100 + run) => ({
  side: "child",
  path,
  run,
  pid,
  startTicks: 1,
  command: "sleep",
});
const group = (name, firstRun) =>
  ["first", "second", "third"].map((member, index) => start(`${name}/${member}`, firstRun + index));
const paths = (violations) => violations.map(({ path }) => path);

test("a seed decides the faults", () => {
  const draw = (random) => Array.from({ length: 50 }, () => drawFault(random));
  expect(draw(new Random(7))).toEqual(draw(new Random(7)));
  expect(draw(new Random(7))).not.toEqual(draw(new Random(8)));
});

test("a second copy is a taken lock, or two runs in two looks in a row", () => {
  expect(paths(clashes([start("a", 1), { kind: "clash", path: "b", run: 2 }]))).toEqual(["b"]);
  const both = [seen("a", 1), seen("a", 1, 7), seen("a", 2), seen("b", 3)];
  expect(paths(secondCopies(both, both))).toEqual(["a"]);
  expect(secondCopies([seen("a", 1)], both)).toEqual([]);
  expect(secondCopies(both, [seen("a", 2)])).toEqual([]);
});

test("an orphan is a process of a run that has ended", () => {
  expect(paths(orphans([seen("a", 1), seen("b", 2)], new Set(["a (run 1)", "b (run 1)"])))).toEqual(["a"]);
});

describe("a restart", () => {
  const needless = (...entries) => paths(needlessRestarts(inOrder(...entries), takesDown));

  test("is explained by harm to that run, and not to an earlier one", () => {
    expect(needless(start("a", 1), harm("a", 1), start("a", 2))).toEqual([]);
    expect(needless(start("a", 1), harm("a", 1), start("a", 2), start("a", 3))).toEqual(["a"]);
    expect(needless(start("a", 1), harm("system/gateway", 9), start("a", 2))).toEqual(["a"]);
  });

  test.each([
    ["one", ["one/first", "one/third"]],
    ["rest", ["rest/first"]],
    ["all", []],
  ])("of a sibling follows the strategy of the group %s", (name, healthy) => {
    expect(needless(...group(name, 1), harm(`${name}/second`, 2), ...group(name, 4))).toEqual(healthy);
  });

  test("of a sibling is explained once, not before the harm, and not after the recovery", () => {
    const killed = [...group("all", 1), harm("all/third", 3)];
    expect(needless(...killed, start("all/first", 4), start("all/first", 5))).toEqual(["all/first"]);
    expect(needless(...group("all", 1), start("all/first", 4), harm("all/third", 3))).toEqual(["all/first"]);
    const late = [start("all/third", 1), harm("all/third", 1), start("all/third", 2), start("all/first", 3)];
    expect(needless(...late, start("all/first", 4))).toEqual(["all/first"]);
  });

  test("is explained by an edit only while its definition is the old one", () => {
    const rolled = [start("a", 1), edit("a", 1), start("a", 2, 1)];
    expect(needless(...rolled)).toEqual([]);
    expect(needless(...rolled, start("a", 3, 1))).toEqual(["a"]);
  });

  test("needs no end for a run that a new supervisor says it could not find", () => {
    const ledger = inOrder(start("a", 1), harm("a", 1), start("a", 2));
    const event = (kind, path, run) => ({ kind, path, run, cause: CauseKind.COMMAND, message: kind });
    const [notice, supervisor] = [event("other", "a", 0), event("started", "system/supervisor", 0)];
    const missing = (...between) =>
      missingReasons(ledger, [event("started", "a", 1), ...between, event("started", "a", 2)]).length;
    expect(missing(notice, supervisor)).toBe(0);
    expect([
      missing(notice),
      missing(supervisor),
      missing(event("other", "a", 1), notice, supervisor),
    ]).toEqual([1, 1, 1]);
  });

  test("needs a reason that can be read and is true", () => {
    const ledger = inOrder(start("a", 1), harm("a", 1), start("a", 2));
    const problem = (end, why) =>
      missingReasons(ledger, [
        ...(end ? [{ kind: "failed", path: "a", run: 1, ...end }] : []),
        ...(why ? [{ kind: "started", path: "a", run: 2, ...why }] : []),
      ])[0]?.text;
    const end = { cause: CauseKind.EXIT, outsideSignal: "SIGKILL", message: "was killed" };
    const why = { cause: CauseKind.EXIT, causePath: "a", message: "restarted" };
    expect(problem(end, why)).toBeUndefined();
    expect(problem(undefined, why)).toMatch("how run 1 ended");
    expect(problem({ ...end, cause: CauseKind.UNSPECIFIED }, why)).toMatch("how run 1 ended");
    expect(problem(end, undefined)).toMatch("why it started");
    expect(problem(end, { ...why, cause: CauseKind.UNSPECIFIED })).toMatch("why it started");
    expect(problem(end, { ...why, message: "restarted because undefined" })).toMatch("cannot be read");
    expect(problem({ ...end, outsideSignal: "SIGSEGV" }, why)).toMatch("SIGSEGV that was not sent");
    expect(problem(end, { ...why, cause: CauseKind.SIBLING, causePath: "b" })).toMatch("blames b");
  });
});

test("the longest gap between heartbeats", () => {
  expect(longestGapMs([5000, 6000, 9000, 9500])).toBe(3000);
});

test("a task has the outcome that its kind must have, and keeps it", () => {
  const task = { name: "work", number: 7 };
  const result = (number, attempt) => ({ state: "succeeded", outcome: JSON.stringify({ number, attempt }) });
  const ended = { ...task, ended: result(7, "a") };
  expect(problemWith(task, { state: "unfinished" })).toBeUndefined();
  expect(problemWith(ended, result(7, "a"))).toBeUndefined();
  expect(problemWith({ ...task, name: "doomed" }, { state: "dead", outcome: "doomed" })).toBeUndefined();
  expect(problemWith(task, { state: "missing" })).toMatch("unknown");
  expect(problemWith(ended, result(7, "b"))).toMatch("had ended as");
  expect(problemWith(ended, { state: "unfinished" })).toMatch("had ended as");
  expect(problemWith(task, result(70, "a"))).toMatch("ended as");
  expect(problemWith(task, { state: "dead", outcome: "doomed" })).toMatch("ended as");
});

test("a tree has converged when all that is wanted runs as defined, and nothing else does", () => {
  const ledger = inOrder(start("a", 1), { ...start("jobs/tick/run.1", 2), side: "job" });
  const calm = { wanted: ["a"], running: [seen("a", 1)], alive: [seen("a", 1)], ledger, calmSinceMs: 0 };
  const problems = (change) => unsettled({ ...calm, ...change }).join();
  expect(problems({})).toBe("");
  expect(problems({ wanted: ["a", "b"] })).toMatch("b is not running");
  expect(problems({ alive: [] })).toMatch("pid 101 is gone");
  expect(problems({ alive: [seen("a", 1), seen("b", 5)] })).toMatch("b (run 5) should be gone");
  expect(problems({ ledger: [...ledger, harm("a", 1, "SIGSTOP")] })).toMatch("a (run 1) should be gone");
  expect(problems({ ledger: [...ledger, edit("a", 1)] })).toMatch("old definition");
  expect(problems({ calmSinceMs: 5 })).toMatch("job has not run");
});

describe("check", () => {
  const broken = (path, task?) => ({ kind: "break", path, task });
  const failures = (path, ...runs) => runs.map((run) => harm(path, run, "broken"));
  const wrong = (entries, alive = []) => paths(activeFaultsIn(inOrder(...entries), alive));
  const listing = (...problems) => ({
    exitCode: Number(problems.length > 0),
    problems: problems.map(([path, kind]) => ({ path, kind, text: path })),
  });
  /** Whether each answer in turn is a violation. */
  const judged = (wrongs, ...answers) => {
    const audit = new Audit();
    return answers.map((answer) => audit.judge(wrongs, answer, wrongs).violations.length > 0);
  };

  test("must know of a broken child once it has failed three times since the break and the last `up`", () => {
    const failing = [broken("brittle"), ...failures("brittle", 1, 2, 3)];
    expect(wrong(failing)).toEqual(["brittle"]);
    expect(wrong([harm("brittle", 1), broken("brittle"), ...failures("brittle", 2, 3, 3)])).toEqual([]);
    expect(wrong([...failing, { kind: "mend", path: "brittle" }])).toEqual([]);
    expect(wrong([...failing, { kind: "blackout", path: "" }])).toEqual([]);
    expect(wrong([broken("jobs/tick"), ...failures("jobs/tick/run.1", 1, 2, 3)])).toEqual(["jobs/tick"]);
    expect(wrong([broken("once"), harm("once", 1)], [seen("once", 1)])).toEqual([]);
    expect(wrong([broken("once"), harm("once", 1)])).toEqual(["once"]);
  });

  test("may be a little late, and may not then forget", () => {
    const dead = activeFaultsIn(inOrder(broken("pools/a", "7")), []);
    const right = listing(["pools/a", ProblemKind.DEAD_TASKS]);
    const other = listing(["pools/b", ProblemKind.DEAD_TASKS], ["pools/a", ProblemKind.DEGRADED]);
    const unknown = listing(["system/pool-manager", ProblemKind.SERVICE_DOWN]);
    expect(judged(dead, ...Array(PATIENCE + 1).fill(other)).indexOf(true)).toBe(PATIENCE);
    expect(judged(dead, listing(), right, unknown, right, listing()).indexOf(true)).toBe(4);
    expect(judged(dead, { ...right, exitCode: 0 })).toEqual([true]);
    expect(judged([], listing(), { ...listing(), exitCode: 1 })).toEqual([false, true]);
  });

  test("must name at once a service that was frozen for as long as it ran", () => {
    const frozen = (frozenAt) =>
      activeFaultsIn([], [{ ...seen("system/gateway", 1), side: "heartwood", frozenAt }]);
    expect(judged(frozen(5), listing())).toEqual([true]);
    expect(judged(frozen(5), listing(["system/gateway", ProblemKind.SERVICE_DOWN]))).toEqual([false]);
    expect(new Audit().judge(frozen(5), listing(), frozen(6)).violations).toEqual([]);
    expect(frozen(undefined)).toEqual([]);
  });
});
