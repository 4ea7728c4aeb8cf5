import { expect, onTestFinished, test, vi } from "vitest";
import { RpcError, Status } from "../../../lib/rpc/errors.ts";
import { Metrics } from "../../../lib/service/metrics.ts";
import { AppliedConfig } from "../config/applied-config.ts";
import { plainGroup } from "../config/plan.ts";
import { Driver } from "../state/driver.ts";
import { Journal } from "../state/journal.ts";
import { Store, StoredValue } from "../state/store.ts";
import { TOP } from "../tree/model.ts";
import { Jobs } from "./jobs.ts";

const SQLITE_FULL_SYNC = 2;

function rig(digest, submitTasks?) {
  const now = vi.spyOn(Date, "now").mockReturnValue(Date.parse("2030-01-01T06:59:59Z"));
  const store = new Store(":memory:");
  const driver = new Driver(store);
  onTestFinished(() => {
    now.mockRestore();
    driver.stop();
    store.close();
  });
  const written = { worker_pools: { reports: {} }, jobs: { digest } };
  const applied = new AppliedConfig(new StoredValue(store, "settings", null), {
    file: "/a.yaml",
    written,
    added: [],
    scales: [],
  });
  const peer = () => ({ client: () => ({ submitTasks }) });
  const { signal } = new AbortController();
  /** As a new supervisor does, it begins from what is stored. */
  const start = () => {
    const service = { signal, metrics: new Metrics(), endpoints: {}, peer };
    const started = new Jobs({ applied, driver, journal: new Journal(store), service, store });
    started.refresh();
    onTestFinished(() => started.halt());
    return started;
  };
  const jobs = start();
  driver.start([
    { type: "configure", plan: plainGroup(TOP, "side_by_side", [jobs.plan]), what: "it came up" },
  ]);
  return { now, store, driver, applied, jobs, start };
}

test("a due time is in a synced commit before its run is spawned", () => {
  const { now, store, driver, applied, jobs } = rig({
    command: "true",
    schedule: "0 7 * * *",
    timezone: "UTC",
  });

  // What a power cut would leave: the job's state as of the last synced commit.
  let durable: unknown;
  store.include({
    isEmpty: () => false,
    write() {
      if (store.query("PRAGMA synchronous")[0].synchronous === SQLITE_FULL_SYNC)
        durable = JSON.parse(store.query("SELECT value FROM entries WHERE kind = 'job'")[0].value);
    },
    committed() {},
  });
  const atSpawn = [];
  driver.handler.afterStore = ({ effects }) =>
    effects.some(({ type }) => type === "spawn") && atSpawn.push(durable);
  now.mockReturnValue(Date.parse("2030-01-01T07:00:00.100Z"));
  jobs.tick(applied.job("digest"));
  expect(atSpawn).toMatchObject([{ open: [{ dueWallMs: Date.parse("2030-01-01T07:00:00Z") }] }]);
});

test("stopping a job ends its trouble, and a failure that it pings while stopped raises none", () => {
  const { driver, applied, jobs } = rig({ schedule: "0 7 * * *" });
  const job = applied.job("digest");
  jobs.ping(job, "fail");
  expect(jobs.stateOf(job).troubles).toMatchObject([{ kind: "job_failed" }]);

  const told = [];
  jobs.jobStore.onTroubles = (_, over, why) => told.push(...over.map(({ kind }) => `${kind}: ${why}`));
  driver.dispatch({ type: "stop", path: "jobs/digest", what: "`stop` was asked for" });
  jobs.tick(job);
  expect(told).toEqual(["job_failed: it was stopped by hand or disabled"]);

  jobs.ping(job, "fail");
  expect(jobs.stateOf(job).troubles).toEqual([]);
  expect(jobs.jobStore.pastOf("digest")).toHaveLength(2);
  expect(told).toHaveLength(1);
});

const RESTS = {
  "rests for a time": ({ driver }) =>
    driver.dispatch({ type: "stop_for", path: "jobs/digest", forMs: 60_000, what: "`stop` was asked for" }),
  "is at its spending limit": ({ jobs }) => {
    jobs.isOverSpend = () => true;
  },
};

test.for(Object.keys(RESTS))("a job that %s passes over its due times, and keeps every trouble", (how) => {
  const parts = rig({ command: "true", schedule: "0 7 * * *", timezone: "UTC" });
  const { now, applied, jobs } = parts;
  const job = applied.job("digest");
  const kinds = ["job_failed", "job_overdue", "job_hung", "job_missed", "job_unknown"];
  const troubles = kinds.map((kind) => ({ kind, count: 1, cause: kind, lastLines: [] }));
  jobs.commit(job, { state: { ...jobs.stateOf(job), troubles }, past: [] });
  RESTS[how](parts);
  for (const time of ["2030-01-01T07:00:00.100Z", "2030-01-03T12:00:00Z"]) {
    now.mockReturnValue(Date.parse(time));
    jobs.tick(job);
  }
  expect(jobs.stateOf(job)).toMatchObject({
    troubles,
    open: [],
    calendar: { cursorMs: Date.parse("2030-01-03T07:00:00Z") },
  });
  expect(jobs.jobStore.pastOf("digest")).toEqual([]);
});

test.for(Object.keys(RESTS))("a job that %s can still ping its failure, and its success", (how) => {
  const parts = rig({ schedule: "0 7 * * *" });
  const { applied, jobs } = parts;
  const job = applied.job("digest");
  RESTS[how](parts);
  jobs.ping(job, "fail");
  jobs.tick(job);
  expect(jobs.stateOf(job).troubles).toMatchObject([{ kind: "job_failed" }]);
  jobs.ping(job, "success");
  expect(jobs.stateOf(job).troubles).toEqual([]);
});

test("a run that was due before its job reached a spending limit can still be overdue", () => {
  const { now, driver, applied, jobs } = rig({
    command: "true",
    schedule: "0 7 * * *",
    timezone: "UTC",
    grace: 5,
  });
  const job = applied.job("digest");
  now.mockReturnValue(Date.parse("2030-01-01T07:00:00.100Z"));
  jobs.tick(job);
  jobs.isOverSpend = () => true;
  jobs.tick(job);
  const laterMs = driver.clock.nowMs() + 5000;
  vi.spyOn(driver.clock, "nowMs").mockReturnValue(laterMs);
  jobs.tick(job);
  expect(jobs.stateOf(job).troubles).toMatchObject([{ kind: "job_overdue" }]);
});

const SUBMITS = {
  schedule: "0 7 * * *",
  timezone: "UTC",
  task: { pool: "reports", name: "digest", data: { days: 1 } },
};
const never = () => new Promise(() => {});

function dueRig(submitTasks) {
  const parts = rig(SUBMITS, submitTasks);
  const job = parts.applied.job("digest");
  parts.now.mockReturnValue(Date.parse("2030-01-01T07:00:00.100Z"));
  parts.jobs.tick(job);
  const ended = (jobs) => jobs.jobStore.changed.until(() => jobs.jobStore.pastOf("digest").length > 0);
  return { ...parts, job, ended };
}

test("a submit that a supervisor left unanswered is repeated by the next, with the same key, however late", async () => {
  const submitTasks = vi
    .fn()
    .mockImplementationOnce(never)
    .mockResolvedValue({ ids: ["reports.1.a"] });
  const { now, jobs, job, start, ended } = dueRig(submitTasks);
  jobs.tick(job);
  expect(submitTasks).toHaveBeenCalledTimes(1);
  jobs.halt();

  now.mockReturnValue(Date.parse("2030-01-01T07:30:00Z"));
  const next = start();
  next.tick(job);
  await ended(next);
  next.tick(job);
  const key = "job:digest:2030-01-01T07:00:00Z";
  const request = { requestId: key, tasks: [{ key, payload: { kind: { value: '{"days":1}' } } }] };
  expect(submitTasks.mock.calls.map(([sent]) => sent)).toMatchObject([request, request]);
  expect(next.jobStore.pastOf("digest")).toMatchObject([{ outcome: "succeeded", taskId: "reports.1.a" }]);
});

test("a submit waits out an absent pool-manager, and a refusal fails the run", async () => {
  const submitTasks = vi
    .fn()
    .mockRejectedValueOnce(new RpcError(Status.UNAVAILABLE, "STARTING", "not yet"))
    .mockRejectedValue(new RpcError(Status.RESOURCE_EXHAUSTED, "QUEUE_FULL", "it is full"));
  const { jobs, job, ended } = dueRig(submitTasks);
  await ended(jobs);
  expect(submitTasks).toHaveBeenCalledTimes(2);
  expect(jobs.stateOf(job).troubles).toMatchObject([
    { kind: "job_failed", cause: "could not submit its task to the pool reports: it is full" },
  ]);
});

test("stopping a job gives up its submit, which is no success", () => {
  const submitTasks = vi.fn(never);
  const { driver, jobs, job } = dueRig(submitTasks);
  driver.dispatch({ type: "stop", path: "jobs/digest", what: "`stop` was asked for" });
  jobs.tick(job);
  expect(submitTasks.mock.calls[0][1].signal.aborted).toBe(true);
  expect(jobs.jobStore.pastOf("digest")).toMatchObject([{ outcome: "stopped" }]);
});
