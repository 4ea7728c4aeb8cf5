import { expect, test } from "vitest";
import { TROUBLE_KINDS } from "./core/health.ts";
import { TroubleStream } from "./troubles.ts";

const WELL = Object.fromEntries(
  TROUBLE_KINDS.map((kind) => [kind, { is: "well", resolution: "", by: "recovery" }]),
);
const round = (changes) => new Map([["p", { verdicts: { ...WELL, ...changes } }]]);
const dead = (...texts) =>
  round({
    dead_task: { is: "wrong", count: texts.length, causes: texts.map((text) => ({ text, signature: text })) },
  });

test("a stream is not complete while a verdict is undecided", () => {
  const stream = new TroubleStream();
  const first = stream.next(round({ pool_failing: { is: "undecided" } }));
  expect([first.complete, first.recoveries.length]).toEqual([false, TROUBLE_KINDS.length - 1]);
  expect(stream.next(round({}))).toMatchObject({ complete: true, recoveries: [{ path: "pools/p" }] });
  expect(stream.next(round({}))).toBeUndefined();
});

test("each cause that came between two rounds is told, and the latest last", () => {
  const stream = new TroubleStream();
  const told = (...texts) => stream.next(dead(...texts))?.troubles.map(({ cause }) => cause);
  expect([told("a"), told("a", "b", "c"), told("a", "b", "c"), told("a", "b")]).toEqual([
    ["a"],
    ["b", "c"],
    undefined,
    ["b"],
  ]);
});
