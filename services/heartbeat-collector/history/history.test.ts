import { expect, onTestFinished, test, vi } from "vitest";
import { toDuration } from "../../../lib/rpc/time.ts";
import { Metrics } from "../../../lib/service/metrics.ts";
import { openCollectorDatabase } from "../database.ts";
import { FigureStore } from "./figure-points.ts";
import { historyHandlers } from "./handlers.ts";
import { History } from "./history.ts";
import { measureFigures } from "./metrics.ts";
import { PointStore } from "./points.ts";

const [MINUTE, HOUR, DAY] = [60_000, 3_600_000, 86_400_000];
const START = Date.UTC(2026, 0, 1);
const MB = 1024 * 1024;

function rig(maxSeries?: number) {
  const database = openCollectorDatabase(":memory:");
  onTestFinished(() => database.close());
  const logged = [];
  const log = { info: (text) => logged.push(text), warn: (text) => logged.push(text) };
  const points = new PointStore(database, maxSeries);
  const one = (sql) => Object.values(database.prepare(sql).get())[0];
  return {
    database,
    logged,
    points,
    one,
    history: new History(points, new FigureStore(database, maxSeries), log, START - 10_000),
  };
}

const sample = (path, cpuPercent = 1, megabytes = 1, handles = 1) => ({
  path,
  cpuPercent,
  memoryBytes: megabytes * MB,
  handles,
});

test("a longer window has coarser points, which keep the mean and the peak", () => {
  const { history, points } = rig();
  history.countBeat("web");
  history.record([sample("web", 10, 100, 9)], START);
  for (let beats = 0; beats < 3; beats++) history.countBeat("web");
  history.record([sample("web", 30, 300, 5)], START + 10_000);

  expect(points.read("web", HOUR, START + MINUTE)).toMatchObject({
    stepMs: 10_000,
    points: [
      { wallMs: START, cpuPercent: 10, memoryBytes: 100 * MB, handles: 9, heartbeatsPerMinute: 6 },
      { wallMs: START + 10_000, cpuPercent: 30, memoryBytes: 300 * MB, handles: 5, heartbeatsPerMinute: 18 },
    ],
  });
  const merged = {
    wallMs: START,
    cpuPercent: 20,
    peakCpuPercent: 30,
    memoryBytes: 200 * MB,
    peakMemoryBytes: 300 * MB,
    handles: 9,
    heartbeatsPerMinute: 12,
  };
  expect(points.read("web", DAY, START + MINUTE)).toEqual({ stepMs: 5 * MINUTE, points: [merged] });
  expect(points.read("web", 7 * DAY, START + MINUTE)).toEqual({ stepMs: HOUR, points: [merged] });
  expect(points.read("web", 30_000, START + MINUTE).points).toEqual([]);
});

test("a path that does not change gets a point in each round, also in one that was held back", async () => {
  const { history, points } = rig();
  vi.useFakeTimers({ now: START, toFake: ["Date"] });
  onTestFinished(() => void vi.useRealTimers());
  const at = (seconds, changesOnly, samples, heldSeconds = []) => {
    vi.setSystemTime(START + seconds * 1000);
    return {
      changesOnly,
      samples: samples.map((each) => ({ ...each, memoryBytes: BigInt(each.memoryBytes) })),
      heldAges: heldSeconds.map((held) => toDuration((seconds - held) * 1000)),
    };
  };
  async function* requests() {
    yield at(0, false, [sample("quiet", 1), sample("busy", 2)]);
    yield at(10, true, [sample("busy", 5)]);
    yield at(40, true, [sample("busy", 3)], [20, 30]);
    reporter(history)("other", 1, {});
    yield at(50, false, [sample("quiet", 1), sample("other", 7)]);
  }
  const mayHold = [];
  for await (const response of historyHandlers(history).recordUsage(requests() as never, {} as never))
    mayHold.push(response.mayHold);
  expect(mayHold).toEqual([true, true, true, false]);
  const cpu = (path) => points.read(path, HOUR, START + MINUTE).points.map((point) => point.cpuPercent);
  expect(["quiet", "busy", "other", ""].map(cpu)).toEqual([
    [1, 1, 1, 1, 1, 1],
    [2, 5, 5, 5, 3],
    [7],
    [3, 6, 6, 6, 4, 8],
  ]);
});

test("a supervisor's history is the sum of what is under it", () => {
  const { history, points } = rig();
  history.record([sample("app/a", 1), sample("app/deep/b", 2), sample("apple", 4)], START);
  const cpu = (path) => points.read(path, HOUR, START).points.map((point) => point.cpuPercent);
  expect(["app/deep", "app", "", "other"].map(cpu)).toEqual([[2], [3], [7], []]);
});

test("the database stops growing once the longest window is full", () => {
  const { history, one } = rig();
  const family = ["a", "b", "c", "d"].map((path) => sample(path, 12.5, 300, 40));
  let nowMs = START;
  // Every step of every tier gets a sample, without paying for all of those that are pruned anyway.
  const liveFor = (days) => {
    const endMs = nowMs + days * DAY;
    while (nowMs < endMs) {
      const leftMs = endMs - nowMs;
      nowMs += leftMs > DAY ? HOUR : leftMs > HOUR ? 5 * MINUTE : 10_000;
      history.record(family, nowMs);
    }
    return { rows: one("SELECT count(*) FROM points"), pages: one("PRAGMA page_count") };
  };
  const full = liveFor(15);
  const later = liveFor(45);
  expect([full.rows, later.rows]).toEqual([5 * (360 + 288 + 336), 5 * (360 + 288 + 336)]);
  expect(later.pages).toBeLessThanOrEqual(full.pages * 1.1);
  expect((later.pages * one("PRAGMA page_size")) / 5).toBeLessThan(50_000);

  history.record(family, START - DAY);
  expect(one("SELECT count(*) FROM points")).toBe(5 * 3);
});

test("a new path replaces the one that has been gone longest, and never one that is running", () => {
  const { history, points, one, logged } = rig(4);
  for (let round = 0; round < 50; round++)
    history.record([sample("steady"), sample(`brief${round}`)], START + round * 10_000);
  const count = (path) => points.read(path, HOUR, START + HOUR - 1).points.length;
  expect(["steady", "brief47", "brief48", "brief49"].map(count)).toEqual([50, 0, 1, 1]);
  expect(one("SELECT count(DISTINCT series) FROM points")).toBe(4);
  expect(logged).toEqual([]);

  history.record(
    ["w", "x", "y", "steady"].map((path) => sample(path)),
    START + 500_000,
  );
  expect(["steady", "w", "x", "y"].map(count)).toEqual([51, 1, 1, 0]);
  expect(logged).toEqual([expect.stringContaining("some children have no history")]);
});

test("on a full disk it says so once, still answers, and stores again when there is room", () => {
  const { history, points, database, one, logged } = rig();
  history.record([sample("web")], START);
  database.exec(`PRAGMA max_page_count = ${one("PRAGMA page_count")}`);
  const many = Array.from({ length: 500 }, (_, index) => sample(`child${index}`));
  history.record([sample("web"), ...many], START + 10_000);
  history.record([sample("web"), ...many], START + 20_000);
  expect(logged).toEqual([expect.stringMatching(/not being stored: .*full/)]);
  expect(points.read("web", HOUR, START + MINUTE).points).toHaveLength(1);

  database.exec("PRAGMA max_page_count = 100000");
  history.record([sample("web"), ...many], START + 30_000);
  expect(points.read("web", HOUR, START + MINUTE).points).toHaveLength(2);
  expect(logged[1]).toBe("all history is being stored again");
});

const NO_FIGURES = { activeTasks: 0, completedTasks: 0, errors: 0, custom: {} };

function reporter(history) {
  return (path, run, figures) => {
    history.countBeat(path);
    history.noteFigures(path, run, { ...NO_FIGURES, ...figures });
  };
}

test("reported totals become rates, over pings and restarts, and are summed over replicas", () => {
  const { history } = rig();
  const beat = reporter(history);
  const running = [sample("a/loop.1"), sample("a/loop.2"), sample("quiet")];
  // The collector has just started, and does not know when these were done.
  beat("a/loop.1", 1, { completedTasks: 1000, activeTasks: 2, custom: { lag: -0.5 } });
  beat("quiet", 3, {});
  history.record(running, START);
  beat("a/loop.1", 1, {});
  beat("a/loop.1", 1, { completedTasks: 1003, errors: 1 });
  beat("a/loop.1", 4, { completedTasks: 2, activeTasks: 1, custom: { lag: 1.5 } });
  beat("a/loop.1", 1, { completedTasks: 5000 });
  beat("a/loop.2", 2, { activeTasks: 4 });
  history.record(running, START + 10_000);

  const meansAt = (path, windowMs) =>
    history.figurePoints
      .read(path, windowMs, START + MINUTE)
      .map(({ kind, name, points }) => [name || kind, ...points.map(({ mean }) => mean)]);
  expect(meansAt("a/loop", HOUR)).toEqual([
    ["active_tasks", 2, 5],
    ["completed_tasks", 0, 30],
    ["errors", 0, 6],
  ]);
  expect(meansAt("a/loop.1", DAY)).toEqual([
    ["active_tasks", 1.5],
    ["completed_tasks", 15],
    ["errors", 3],
    ["lag", 0.5],
  ]);
  expect(meansAt("quiet", HOUR)).toEqual([]);
  expect(history.points.read("a/loop", HOUR, START + MINUTE).points[0].memoryBytes).toBe(2 * MB);
});

test("what is exported of children's figures is bounded, and goes when they do", async () => {
  const { history } = rig();
  const registry = new Metrics();
  measureFigures(registry, history.figures);
  const custom = Object.fromEntries(Array.from({ length: 20 }, (_, index) => [`m${index}`, index]));
  const odd = { nan: Number.NaN, ["x".repeat(65)]: 1, 'a"b\n': 7 };
  reporter(history)("odd", 1, { errors: 2, custom: odd });
  for (let child = 0; child < 130; child++) reporter(history)(`c${child}`, 2, { custom });
  const { text } = await registry.scrape(true);
  expect(text).toContain('heartwood_child_errors_total{path="odd"} 2');
  expect(text).toContain('heartwood_child_custom_metric{path="odd",name="a\\"b\\n"} 7');
  expect(text.match(/^heartwood_child_custom_metric/gm)).toHaveLength(2000);
  expect(text).toContain(`heartwood_child_figures_left_out ${3 + 130 * 20 - 2000}`);
  history.record([], START);
  history.record([], START + 10_000);
  expect((await registry.scrape(true)).text).not.toContain("path=");
});
