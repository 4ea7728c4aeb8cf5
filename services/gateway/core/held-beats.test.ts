import { expect, test } from "vitest";
import { HeldBeats } from "./held-beats.ts";

const beat = (run, more) => ({ run, message: "", bytes: 1, busyUntilMs: 0, ...more });
const runsIn = (held) => held.take().map(({ run }) => run);

test("a beat is sent again on a new stream, until two probes have followed it and its busy spell is over", () => {
  const held = new HeldBeats();
  const afterProbes = (...timesMs) => {
    held.take();
    for (const nowMs of timesMs) held.onProbe(nowMs);
    held.onDisconnect();
    return runsIn(held);
  };
  held.add(beat(1));
  held.add(beat(2, { busyUntilMs: 100 }));
  expect(afterProbes(10)).toEqual([1, 2]);
  expect(afterProbes(20, 30)).toEqual([2]);
  expect(afterProbes(90, 100)).toEqual([]);
});

test("past its bounds it forgets the runs that have been quiet for longest", () => {
  const held = new HeldBeats();
  for (let run = 1; run <= 20_000; run++) held.add(beat(run));
  held.add(beat(1));
  held.add(beat(20_001));
  const runs = runsIn(held);
  expect([runs.length, runs.includes(1), runs.includes(2)]).toEqual([20_000, true, false]);
  for (const run of [1, 2, 3]) held.add(beat(run, { bytes: 3 * 2 ** 20 }));
  expect(runsIn(held)).toEqual([2, 3]);
});
