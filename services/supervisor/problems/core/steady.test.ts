import { expect, test } from "vitest";
import { Rig } from "../../../../test/simulation/rig.ts";
import { viewTree } from "../../tree/view.ts";
import { isSteady } from "./steady.ts";
import { treeProblems } from "./tree.ts";

const YEAR_MS = 365 * 86_400_000;

function treeAfter(change, keys = {}) {
  const rig = new Rig({ effect() {} });
  rig.configure({ children: { a: { command: "x", ...keys }, b: { command: "x", depends_on: ["a"] } } });
  change(rig);
  return rig;
}

const exit = (code) => (rig) => rig.tell("a", { type: "ended", exit: { kind: "code", code } });
const ask = (type, path) => (rig) => rig.send({ type, path, what: "it was asked for" });

test.each([
  ["runs", () => {}, {}],
  ["is stopped", ask("stop", "b"), {}],
  ["has failed for good", exit(1), { restart: "temporary" }],
])("a tree whose child %s is steady, and looks the same a year later", (_, change, keys) => {
  const { tree, nowMs } = treeAfter(change, keys);
  expect(isSteady(tree)).toBe(true);
  const later = nowMs + YEAR_MS;
  const views = viewTree(tree, later);
  expect(views).toEqual(viewTree(tree, nowMs));
  const facts = {
    tree,
    views,
    histories: new Map(),
    runAt: () => ({}),
    survivors: [],
    nowMs: later,
    wallMs: later,
  };
  expect(treeProblems(facts).filter(({ needsIncident }) => needsIncident)).toEqual([]);
});

test.each([
  ["waits for another", () => {}, { enabled: false }],
  ["is parked", exit(1), { restart: { max_restarts: 0 } }],
  ["rests", (rig) => rig.send({ type: "rest", path: "b", by: "spend", reason: "it has spent" }), {}],
])("a tree whose child %s is not", (_, change, keys) => {
  expect(isSteady(treeAfter(change, keys).tree)).toBe(false);
});
