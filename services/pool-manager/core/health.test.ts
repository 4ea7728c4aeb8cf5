import { expect, test } from "vitest";
import { assess, FAILING_FOR_MS, UNATTENDED_FOR_MS } from "./health.ts";

const EMPTY = { queued: 0, delayed: 0, dead: 0, servedElsewhere: 0, deaths: [], outcomes: new Map() };
const DEATH = { id: "p.1", name: "t", attempts: 1, failure: { message: "no", stack: "" } };

/** A pool with no worker. `look` gives "wrong", "undecided", or who ended the trouble of this kind. */
function watch(kind, record = {}) {
  let since = {};
  let nowMs = 0;
  return {
    pass(ms) {
      nowMs += ms;
    },
    restart() {
      since = {};
    },
    look(queue, changes = {}) {
      const seen = { pool: "p", nowMs, mode: "running", isAttended: false, workers: "working", ...changes };
      const next = assess(record, since, { ...seen, queue: queue && { ...EMPTY, ...queue } });
      Object.assign(record, next.record);
      since = next.since;
      return next.verdicts[kind].by ?? next.verdicts[kind].is;
    },
  };
}

test("tasks are stranded after a minute with no outside worker, and a restart does not end that", () => {
  const pool = watch("stranded_tasks");
  pool.look({ delayed: 1 });
  pool.pass(UNATTENDED_FOR_MS);
  expect(pool.look({ queued: 1 })).toBe("undecided");
  pool.pass(UNATTENDED_FOR_MS);
  expect(pool.look({ queued: 1 })).toBe("wrong");
  pool.restart();
  expect([pool.look(undefined), pool.look({ queued: 1 }, { mode: "shutting_down" })]).toEqual([
    "undecided",
    "undecided",
  ]);
  expect(pool.look({ queued: 1 })).toBe("wrong");
  expect([pool.look({}, { isAttended: true }), pool.look({})]).toEqual(["recovery", "recovery"]);
});

test.for([
  ["is stopped", { queued: 1 }, { mode: "stopped" }],
  ["has workers on another host", { queued: 1, servedElsewhere: 1 }, {}],
  [
    "was removed here, and has workers on another host",
    { queued: 1, servedElsewhere: 1 },
    { mode: "removed" },
  ],
])("nothing is stranded in a pool that %s", ([, queue, changes]) => {
  const pool = watch("stranded_tasks");
  pool.look(queue, changes);
  pool.pass(UNATTENDED_FOR_MS);
  expect(pool.look(queue, changes)).toBe("person");
});

test("a failing pool has recovered only once a worker has started", () => {
  const pool = watch("pool_failing");
  const failing = { failure: { text: "no", signature: "no" }, workers: "unproven" };
  expect(pool.look({}, failing)).toBe("undecided");
  pool.pass(FAILING_FOR_MS);
  expect(pool.look({}, failing)).toBe("wrong");
  pool.restart();
  expect([
    pool.look({}, { workers: "unproven" }),
    pool.look({}, failing),
    pool.look({}, { mode: "shutting_down" }),
    pool.look({}, { mode: "stopped" }),
    pool.look({}),
  ]).toEqual(["undecided", "undecided", "undecided", "person", "recovery"]);
});

test("dead tasks end by a retry that succeeds or by a person, and not by being lost", () => {
  const record = {};
  const pool = watch("dead_task", record);
  const die = () => expect(pool.look({ dead: 1, deaths: [DEATH] }, { mode: "removed" })).toBe("wrong");
  const end = (disposition) => pool.look({ outcomes: new Map([[DEATH.id, disposition]]) });
  die();
  expect([end("given_up"), pool.look({})]).toEqual(["person", "person"]);
  die();
  expect([pool.look({ queued: 1 }), pool.look(undefined), end("succeeded")]).toEqual([
    "undecided",
    "undecided",
    "recovery",
  ]);
  die();
  record.lost = { place: "here", count: 1 };
  expect(end("given_up")).toBe("undecided");
  record.lost = undefined;
  expect(pool.look({})).toBe("person");
});
