import { create } from "@bufbuild/protobuf";
import { timestampFromMs } from "@bufbuild/protobuf/wkt";
import { expect, test } from "vitest";
import { ChildState, EventKind, EventSchema, Role } from "../../gen/heartwood/supervisor/v1/supervisor_pb.ts";
import { lanesOf } from "./lanes.ts";

/** The tones of the lane of a child that has had these events, one a second, and is now in this state. */
function tonesOf(state, ...events) {
  const all = events.map((event, index) =>
    create(EventSchema, { path: "a", time: timestampFromMs(1000 * index), ...event }),
  );
  const [lane] = lanesOf(new Map([["a", { child: { state } }]]), all, 0, 60_000);
  return lane.segments.map(({ tone }) => tone);
}

test("a child is drawn as parked only until it is stopped", () => {
  const [parked, stopped] = [
    { kind: EventKind.PARKED },
    { kind: EventKind.NOTICE, state: ChildState.STOPPED },
  ];
  expect(tonesOf(ChildState.FAILED, parked)).toEqual(["bad"]);
  expect(tonesOf(ChildState.STOPPED, parked, stopped)).toEqual(["bad", "idle"]);
  // No event tells that a reload has disabled it.
  expect(tonesOf(ChildState.STOPPED, { kind: EventKind.FAILED }, parked)).toEqual(["idle", "idle"]);
});

test("a supervisor is drawn as running from its start", () => {
  const started = { kind: EventKind.STARTED, role: Role.SUPERVISOR };
  expect(tonesOf(ChildState.RUNNING, started, { kind: EventKind.FAILED }, started)).toEqual([
    "good",
    "idle",
    "good",
  ]);
});

test("a child is drawn as running while its other run starts, fails or stops", () => {
  const other = (kind) => ({ kind, otherRun: true });
  const [ready, stopping] = [{ kind: EventKind.READY }, { kind: EventKind.STOPPING }];
  const failedTry = [EventKind.STARTED, EventKind.FAILED].map(other);
  const tones = tonesOf(ChildState.STOPPING, ready, ...failedTry, ready, other(EventKind.STOPPED), stopping);
  expect(tones).toEqual(["good", "good", "busy"]);
});
