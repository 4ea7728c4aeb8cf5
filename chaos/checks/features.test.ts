// Each rule about a feature passes a history that is right, and fails the nearest one that is wrong.
import { describe, expect, test } from "vitest";
import { ProblemKind } from "../../gen/heartwood/supervisor/v1/problems_pb.ts";
import { BYSTANDER, CULPRIT, DISK, HOOKED, NEST, RATE, SPENDER, WEB } from "../scenario.ts";
import { AttemptAudit } from "./attempts.ts";
import { Audit, activeFaultsIn, falseAlarms, PATIENCE } from "./problems.ts";
import { secondCopies, surplusWorkers } from "./processes.ts";
import { earlyEscalations, missedHooks, startsOverLimit } from "./runs.ts";
import { socketViolations } from "./socket.ts";

const start = (path, run) => ({ kind: "start", path, run });
const harm = (path, run, how = "SIGKILL") => ({ kind: "harm", path, run, how });
const promises = (violations) => violations.map(({ promise }) => promise);

describe("an attempt", () => {
  const line = (kind, key, rest = {}) => ({ kind, key, value: 0, path: "w", run: 1, atMs: 1, ...rest });
  const broken = (tasks, lines, rules = {}) => {
    const audit = new AttemptAudit({ isRated: true, mayCutShort: () => true, ...rules });
    audit.plan(tasks, 0);
    return promises(lines.flatMap((each) => audit.hear(each)));
  };
  const [a, b] = [{ key: "a" }, { key: "b", after: "a" }];

  test("waits for the task before it in its group, and does not come after the next", () => {
    const inOrder = [line("began", "a"), line("finished", "a"), line("began", "b")];
    expect(broken([a, b], inOrder)).toEqual([]);
    expect(broken([a, b], [line("began", "a"), line("began", "b")])).toEqual(["a group runs in order"]);
    expect(broken([a, b], [...inOrder, line("began", "a")])).toEqual(["a group runs in order"]);
  });

  test("begins from the last checkpoint that was acknowledged, or a later one", () => {
    const from = (value) => broken([a], [line("saved", "a", { value: 2 }), line("began", "a", { value })]);
    expect([3, 2, 1].map(from)).toEqual([[], [], ["a checkpoint is kept"]]);
  });

  test("may be late for a rate or a delay, and not early", () => {
    const tasks = Array.from({ length: RATE.max + 1 }, (_, index) => ({ key: `t${index}` }));
    const allAt = (atMs) => tasks.map(({ key }) => line("began", key, { atMs }));
    expect(broken(tasks, allAt(RATE.perMs))).toEqual([]);
    expect(broken(tasks, allAt(RATE.perMs - 1))).toEqual(["a rate holds"]);
    const again = (atMs) =>
      broken([a], [line("postponed", "a", { value: 300 }), line("began", "a", { atMs })]);
    expect([301, 300].map(again)).toEqual([[], ["a rate holds"]]);
  });

  test("does not follow a cancel, or one that was cut short in a healthy worker", () => {
    expect(broken([{ ...a, neverRuns: true }], [line("began", "a")])).toEqual(["a cancelled task stops"]);
    const twice = [line("began", "a"), line("began", "a", { run: 2 })];
    expect(broken([a], twice, { mayCutShort: ({ run }) => run === 1 })).toEqual([]);
    expect(broken([a], twice, { mayCutShort: ({ run }) => run === 2 })).toEqual(["a pool scales"]);
  });
});

test("a pool has no more workers than it may, and a server no more than two runs", () => {
  const workers = [1, 2, 3, 4].map((run) => ({ path: `pools/elastic/worker.${run}`, run }));
  expect(surplusWorkers(workers.slice(1), workers)).toEqual([]);
  expect(promises(surplusWorkers(workers, workers))).toEqual(["a pool scales"]);
  const servers = [1, 2, 3].map((run) => ({ path: WEB, run }));
  expect(secondCopies(servers.slice(1), servers)).toEqual([]);
  expect(promises(secondCopies(servers, servers))).toEqual(["no second copy"]);
});

test("a run comes after its own before_start and the last run's after_stop", () => {
  const hook = (how, run) => ({ kind: "hook", path: HOOKED, how, run });
  const ledger = [
    hook("before_start", 1),
    start(HOOKED, 1),
    hook("after_stop", 1),
    hook("before_start", 2),
    start(HOOKED, 2),
  ];
  expect(missedHooks(ledger)).toEqual([]);
  for (const left of [0, 2, 3])
    expect(missedHooks(ledger.filter((_, index) => index !== left))).toHaveLength(1);
  expect(missedHooks(ledger, true)).toHaveLength(1);
  expect(missedHooks([...ledger, hook("after_stop", 2)], true)).toEqual([]);
});

test("a supervisor gives up only after three failed runs since it last did", () => {
  const after = (...runs) => [...runs.map((run) => harm(CULPRIT, run)), start(BYSTANDER, 9)];
  expect(earlyEscalations([...after(), ...after(1, 2, 3)])).toEqual([]);
  expect(earlyEscalations([...after(), ...after(1, 2, 2)])).toHaveLength(1);
  expect(earlyEscalations([...after(), ...after(1, 2, 3), ...after(4)])).toHaveLength(1);
});

test("no run begins between a spending limit and its reset", () => {
  const [reached, reset] = ["break", "mend"].map((kind) => ({ kind, path: SPENDER }));
  expect(startsOverLimit([start(SPENDER, 1), reached, reset, start(SPENDER, 2)])).toEqual([]);
  expect(startsOverLimit([reached, start(SPENDER, 2), reset])).toHaveLength(1);
});

test("a kill excuses a broken request, and only a blackout excuses a refusal or another socket", () => {
  const last = { run: 2, inode: 7, ledgerLength: 2 };
  const replies = [
    { kind: "answered", inode: 7 },
    { kind: "answered", inode: 8 },
    { kind: "refused" },
    { kind: "broken" },
  ];
  const judged = (...ledger) => replies.map((reply) => socketViolations(last, reply, ledger).length);
  const [blackout, earlier] = [{ kind: "blackout", path: "" }, [harm(WEB, 1), start(WEB, 2)]];
  expect(judged(...earlier, harm(WEB, 2, "SIGTERM"))).toEqual([0, 1, 1, 1]);
  expect(judged(...earlier, harm(WEB, 2))).toEqual([0, 1, 1, 0]);
  expect(judged(...earlier, blackout)).toEqual([0, 0, 0, 0]);
  expect(judged(blackout, start(WEB, 2))).toEqual([0, 1, 1, 1]);
});

describe("check", () => {
  const listing = (path, kind) => ({ exitCode: 1, problems: [{ path, kind, text: path }] });

  test("may not list what has never happened", () => {
    const alarms = (path, kind, ...ledger) => falseAlarms(listing(path, kind), ledger).length;
    expect(alarms(NEST, ProblemKind.ESCALATED, harm(CULPRIT, 1))).toBe(0);
    expect(alarms(NEST, ProblemKind.ESCALATED, harm(WEB, 1))).toBe(1);
    expect(alarms("system/supervisor", ProblemKind.DISK_FULL, { kind: "break", path: DISK })).toBe(0);
    expect(alarms("system/supervisor", ProblemKind.DISK_FULL)).toBe(1);
    expect(alarms("pools/redis", ProblemKind.TASKS_LOST, harm("pools/redis/worker.1", 1))).toBe(1);
  });

  test.each([
    [SPENDER, SPENDER, ProblemKind.SPEND_LIMIT],
    ["pools/ordered-redis", "pools/ordered-redis", ProblemKind.POOL_FAILING],
    [CULPRIT, NEST, ProblemKind.ESCALATED],
  ])("must name the lasting fault of %s", (path, listedAt, kind) => {
    const active = activeFaultsIn([{ kind: "break", path }, ...[1, 2, 3].map((run) => harm(path, run))], []);
    const failsOn = (answer) => {
      const audit = new Audit();
      const answers = Array(PATIENCE + 1).fill(answer);
      return answers.some((each) => audit.judge(active, each, active).violations.length > 0);
    };
    expect(failsOn(listing(listedAt, kind))).toBe(false);
    expect(failsOn(listing(listedAt, ProblemKind.DEGRADED))).toBe(true);
  });
});
