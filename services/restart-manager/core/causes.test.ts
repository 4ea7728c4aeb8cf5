import { expect, test } from "vitest";
import { normalize } from "./causes.ts";
import { changesOf, deferredChanges, keyOf } from "./incidents.ts";

const HOUR_MS = 3_600_000;

function tracker(stored = []) {
  const open = new Map(stored.map((incident) => [keyOf(incident), incident]));
  const apply = (changes) =>
    changes.map(({ event, incident }) => {
      open.set(keyOf(incident), incident);
      return `${event} ${incident.cause}`;
    });
  return {
    hear(cause, wallMs = 0) {
      const troubles = [{ path: "pools/p", kind: "dead_task", cause, fingerprint: cause, signature: cause }];
      return apply(changesOf(open, { source: "s", troubles, recoveries: [], all: null }, wallMs, () => "id"));
    },
    tick: (wallMs) => apply(deferredChanges(open.values(), wallMs)),
  };
}

test("each different cause of an open incident is told once", () => {
  const { hear } = tracker();
  expect(["a", "a", "b", "a", "b"].flatMap((cause) => hear(cause))).toEqual([
    "opened a",
    "new_cause b",
    "updated a",
    "updated b",
  ]);
});

test("a cause that comes in a flood waits for its turn, and is not dropped", () => {
  const { hear, tick } = tracker();
  for (const cause of "abcdef") hear(cause);
  expect([...hear("g", 1), ...hear("a", 2)]).toEqual(["updated g", "updated a"]);
  expect(tick(HOUR_MS - 1)).toEqual([]);
  expect(tick(HOUR_MS)).toEqual(["new_cause g"]);
  expect(tick(HOUR_MS + 1)).toEqual([]);
});

test("an incident that was stored with no signatures is not told again, but its next cause is", () => {
  const { hear } = tracker([
    { path: "pools/p", kind: "dead_task", cause: "a", fingerprint: "a", resolved: null },
  ]);
  expect([...hear("a"), ...hear("b")]).toEqual(["updated a", "new_cause b"]);
});

test.each([
  ["2026-01-02T03:04:05.678Z lost 10.0.0.1:5432", "2026-11-12T13:14:15.000Z lost 10.0.0.22:5432"],
  ["job 7f3c9a1e-0b2d-4c5e-8f90-123456789abc failed", "job a1b2c3d4-e5f6-4a7b-9c8d-0123456789ef failed"],
  ["request req_011CPzx8Yk2m failed after 312ms", "request req_9Zq81LLmwp44 failed after 95ms"],
  ["pid 48211 died", "pid 9134 died"],
])("%s is the same cause as %s", (one, other) => {
  expect(normalize(one)).toBe(normalize(other));
});

test.each([
  ["HTTP 401", "HTTP 500"],
  ["exited with code 1", "exited with code 2"],
  ["KeyError: 'user'", "KeyError: 'model'"],
])("%s is another cause than %s", (one, other) => {
  expect(normalize(one)).not.toBe(normalize(other));
});
