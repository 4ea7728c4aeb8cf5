import fc from "fast-check";
import { expect, test } from "vitest";
import { exampleSettings } from "../../../test/support/pool-settings.ts";
import {
  ABORT_GRACE_MS,
  Leases,
  RECALL_TICKS,
  RECONNECT_GRACE_MS,
  RESTORE_GRACE_MS,
  TAKE_BACK_TICKS,
} from "./leases.ts";

const TIMEOUT_MS = exampleSettings().taskTimeoutMs;
const spawned = { id: "w", spawned: true };
const outside = { id: "w", spawned: false };
const done = { kind: "succeeded", result: "1" };
const attemptOf = (id) => ({ id, taskId: `task-${id}`, attempt: 1, suspected: false, isolation: 0 });

/** `said()` returns the effects since it was last called, as a transcript. */
function holding(type, worker, ...ids) {
  const effects = [];
  const leases = new Leases(exampleSettings({ type }), (effect) => effects.push(effect));
  for (const id of ids) leases.grant(worker, attemptOf(id), 0);
  const line = ({ kind, lease, leased, ending }) =>
    leased ? `${leased.id} ${ending.kind}` : `${kind} ${lease ?? "w"}`;
  return { leases, said: () => effects.splice(0).map(line) };
}

test("a prefork timeout kills the process, and ends the attempt only when its family is gone", () => {
  const { leases, said } = holding("prefork", spawned, "a");
  leases.tick(TIMEOUT_MS - 1);
  expect(said()).toEqual([]);
  leases.tick(TIMEOUT_MS);
  leases.report("w", "a", done, TIMEOUT_MS);
  expect(said()).toEqual(["abort a", "kill w"]);
  leases.lose("w", "was killed by SIGKILL", TIMEOUT_MS);
  expect(said()).toEqual(["a timed_out"]);
});

test("a partition starts a spawned worker's timeout again, and not an outside worker's", () => {
  const saidAt = (worker, ...timesMs) => {
    const { leases, said } = holding("async", worker, "a");
    leases.partitionedAtMs = 500;
    return timesMs.map((nowMs) => {
      leases.tick(nowMs);
      return said();
    });
  };
  expect(saidAt(spawned, TIMEOUT_MS + 499, TIMEOUT_MS + 500)).toEqual([[], ["abort a"]]);
  expect(saidAt(outside, TIMEOUT_MS)).toEqual([["abort a"]]);
});

function holdingAhead() {
  const it = holding("prefork", spawned, "a");
  for (const id of ["b", "c"]) it.leases.grant(spawned, attemptOf(id), 0, true);
  return it;
}

test("the timeout of a lease that was ahead starts at its turn", () => {
  const { leases, said } = holdingAhead();
  leases.report("w", "c", { kind: "returned" }, 0);
  leases.report("w", "a", done, 500);
  leases.tick(TIMEOUT_MS + 499);
  expect(said()).toEqual(["c returned", "a succeeded"]);
  leases.tick(TIMEOUT_MS + 500);
  expect(said()).toEqual(["abort b", "kill w"]);
});

test("leases behind a slow task are recalled, then taken back, and its death is then its own", () => {
  const { leases, said } = holdingAhead();
  for (let tick = 1; tick < TAKE_BACK_TICKS; tick++) {
    leases.tick(tick);
    expect(said()).toEqual(tick < RECALL_TICKS ? [] : ["recall w"]);
  }
  leases.tick(TAKE_BACK_TICKS);
  leases.lose("w", "died", 9);
  expect(said()).toEqual(["recall w", "b returned", "c returned", "a crashed"]);
});

test("a death with leases ahead charges none, and cancelling one that is ahead kills nothing", () => {
  const { leases, said } = holdingAhead();
  leases.revoke("task-b", 0);
  leases.lose("w", "died", 0);
  expect(said()).toEqual(["recall w", "a suspected", "c suspected"]);
});

test("a timeout is recorded even if the supervisor is not there to kill", () => {
  const { leases, said } = holding("prefork", spawned, "a");
  leases.tick(TIMEOUT_MS);
  leases.tick(TIMEOUT_MS + ABORT_GRACE_MS);
  expect(said()).toEqual(["abort a", "kill w", "a timed_out"]);
});

test("an async task that heeds its abort leaves the worker be, and one that does not retires it", () => {
  const { leases, said } = holding("async", spawned, "a", "b");
  leases.tick(TIMEOUT_MS);
  leases.heardFrom("w");
  leases.report("w", "a", done, TIMEOUT_MS);
  expect(said()).toEqual(["abort a", "abort b", "a timed_out"]);
  leases.tick(TIMEOUT_MS + ABORT_GRACE_MS);
  expect(said()).toEqual(["b timed_out", "retire w"]);
  expect([leases.active("w"), leases.load("w")]).toEqual([0, 1]);
});

test("a cancelled task counts as stopping until its copy has ended, or an outside worker's grace has", () => {
  const stopping = (worker) => {
    const { leases } = holding("async", worker, "p.1.1");
    const steps = [
      () => leases.revoke("p.1.1", 0),
      () => [leases.heardFrom("w"), leases.tick(ABORT_GRACE_MS)],
      () => leases.lose("w", "was killed", ABORT_GRACE_MS),
    ];
    return steps.map((step) => [step(), leases.stopping()][1]);
  };
  expect(stopping(spawned)).toEqual([["p.1"], ["p.1"], []]);
  expect(stopping(outside)).toEqual([["p.1"], [], []]);
});

test("when a shared process hangs, the tasks that overran with it do not pay", () => {
  const { leases, said } = holding("async", spawned, "a", "b");
  leases.tick(TIMEOUT_MS);
  leases.tick(TIMEOUT_MS + ABORT_GRACE_MS);
  leases.lose("w", "was killed by SIGKILL", TIMEOUT_MS + ABORT_GRACE_MS);
  expect(said()).toEqual(["abort a", "abort b", "kill w", "a suspected", "b suspected"]);
});

test.for([
  [["a"], "died", ["a crashed"]],
  [["a", "b"], "died", ["a suspected", "b suspected"]],
  [["a", "b"], undefined, ["a interrupted", "b interrupted"]],
])("a worker with %j is lost (%s)", ([ids, reason, expected]) => {
  const { leases, said } = holding("async", spawned, ...ids);
  leases.lose("w", reason, 1);
  leases.report("w", "a", done, 2);
  expect(said()).toEqual([...expected, "forget a"]);
});

test("a reconnect keeps known leases, frees those that never arrived, and aborts stale ones", () => {
  const { leases, said } = holding("async", spawned, "kept", "lost");
  leases.disconnect("w", 1);
  leases.tick(RECONNECT_GRACE_MS + 1);
  leases.connect(spawned, new Set(["kept", "stale"]), RECONNECT_GRACE_MS + 1);
  for (const id of ["kept", "stale"]) leases.report("w", id, done, RECONNECT_GRACE_MS + 2);
  expect(said()).toEqual(["lost interrupted", "abort stale", "kept succeeded", "forget stale"]);
});

test("a timeout goes on across our restart, once the worker has had time to hand in what ended meanwhile", () => {
  const { leases, said } = holding("async", spawned);
  for (const [id, ranMs] of [
    ["ended", 2 * TIMEOUT_MS],
    ["overdue", 2 * TIMEOUT_MS],
    ["nearly", TIMEOUT_MS - 900],
  ])
    leases.restore(spawned, attemptOf(id), 0, ranMs);
  leases.tick(100);
  leases.connect(spawned, new Set(["ended", "overdue", "nearly"]), 100);
  leases.report("w", "ended", done, 100);
  leases.tick(100 + RESTORE_GRACE_MS.toReport);
  expect(said()).toEqual(["ended succeeded", "abort overdue"]);
  leases.tick(900);
  expect(said()).toEqual(["abort nearly"]);

  const blocked = holding("prefork", spawned);
  blocked.leases.restore(spawned, attemptOf("a"), 0, TIMEOUT_MS);
  blocked.leases.tick(RESTORE_GRACE_MS.toConnect);
  expect(blocked.said()).toEqual(["abort a", "kill w"]);
});

test("an outside worker that stays away pays, unless it was the pool-manager that went", () => {
  const { leases, said } = holding("prefork", outside, "a");
  leases.disconnect("w", 0);
  leases.restore({ id: "earlier", spawned: false }, attemptOf("b"), 0);
  leases.tick(RECONNECT_GRACE_MS - 1);
  expect(said()).toEqual([]);
  leases.tick(RECONNECT_GRACE_MS);
  expect(said()).toEqual(["a crashed", "b interrupted"]);
});

test("a lease that an outside worker comes back without is free once, or if the pool-manager went", () => {
  const { leases, said } = holding("prefork", outside, "a");
  const suspect = (id) => ({ ...attemptOf(id), suspected: true });
  leases.disconnect("w", 0);
  leases.connect(outside, new Set(), 1);
  leases.grant(outside, suspect("b"), 1);
  leases.connect(outside, new Set(), 2);
  leases.restore(outside, suspect("c"), 2);
  leases.connect(outside, new Set(), 3);
  expect(said()).toEqual(["a suspected", "b crashed", "c interrupted"]);
});

test("under any events, a lease is settled once, or never if it was revoked first", () => {
  const event = fc.record({ kind: fc.nat(7), worker: fc.nat(2), pick: fc.nat(), stepMs: fc.nat(6000) });
  fc.assert(
    fc.property(
      fc.constantFrom("prefork", "thread", "async"),
      fc.array(event, { maxLength: 80, size: "max" }),
      (type, events) => {
        const settled = [];
        const leases = new Leases(
          exampleSettings({ type }),
          ({ leased }) => leased && settled.push(leased.id),
        );
        const granted = [];
        const revoked = new Set();
        let nowMs = 0;
        for (const { kind, worker: index, pick, stepMs } of events) {
          const worker = { id: `w${index}`, spawned: index > 0 };
          const lease = granted[pick % granted.length] ?? "none";
          nowMs += stepMs;
          if (kind === 0)
            leases.grant(
              worker,
              attemptOf(String(granted.push(String(granted.length)) - 1)),
              nowMs,
              pick % 2 > 0 && leases.active(worker.id) > 0,
            );
          if (kind === 1) leases.report(worker.id, lease, done, nowMs);
          if (kind === 2) leases.connect(worker, new Set([lease]), nowMs);
          if (kind === 3) leases.disconnect(worker.id, nowMs);
          if (kind === 4) leases.lose(worker.id, pick % 2 ? "died" : undefined, nowMs);
          if (kind === 5) leases.heardFrom(worker.id);
          if (kind === 6 && !settled.includes(lease)) revoked.add(lease);
          if (kind === 6) leases.revoke(`task-${lease}`, nowMs);
          leases.tick(nowMs);
        }
        for (let round = 1; round <= 3; round++) leases.tick(nowMs + round * TIMEOUT_MS);
        expect(settled.toSorted()).toEqual(granted.filter((id) => !revoked.has(id)).sort());
        expect(leases.active()).toBe(0);
      },
    ),
    { numRuns: 500 },
  );
});
