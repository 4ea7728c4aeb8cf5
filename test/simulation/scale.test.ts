import { afterEach, expect, test } from "vitest";
import { isBusy } from "../../services/supervisor/tree/gates.ts";
import { ROOT, TOP } from "../../services/supervisor/tree/model.ts";
import { Nodes } from "../../services/supervisor/tree/nodes.ts";
import { nextDeadlineMs } from "../../services/supervisor/tree/step.ts";
import { isSettled } from "../../services/supervisor/tree/view.ts";
import { Rig } from "./rig.ts";

const { get, values, keys, [Symbol.iterator]: entries } = Nodes.prototype;
afterEach(() => Object.assign(Nodes.prototype, { get, values, keys, [Symbol.iterator]: entries }));

const plain = { command: ["sleep", "1"] };
const many = (count, child) =>
  Object.fromEntries(Array.from({ length: count }, (_, at) => [`c${at}`, child]));

/** How many nodes are read to start the config and shut it down, with one event in each step. */
function readsFor(config): number {
  let reads = 0;
  const counting = (method, cost) =>
    function (...given) {
      reads += cost(this);
      return method.apply(this, given);
    };
  Object.assign(Nodes.prototype, {
    get: counting(get, () => 1),
    values: counting(values, ({ size }) => size),
    keys: counting(keys, ({ size }) => size),
    [Symbol.iterator]: counting(entries, ({ size }) => size),
  });
  const rig = new Rig({
    effect() {},
    // What the driver, and a command that waits, ask after every step.
    event() {
      if (rig.tree.nodes.size === 0) return;
      nextDeadlineMs(rig.tree);
      isSettled(rig.tree, ROOT);
      isBusy(rig.tree, rig.tree.nodes.get(TOP));
    },
  });
  rig.configure(config);
  expect(rig.tree.nodes.get(TOP).phase.kind).toBe("running");
  rig.send({ type: "shutdown", what: "it was asked for" });
  expect(rig.isLive(TOP)).toBe(false);
  return reads;
}

test.each([
  ["plain children", (count) => ({ children: many(count, plain) })],
  ["children with probes", (count) => ({ children: many(count, { ...plain, ready: { tcp: 80 } }) })],
  [
    "children of rest_for_one",
    (count) => ({ children: { g: { strategy: "rest_for_one", children: many(count, plain) } } }),
  ],
  ["replicas", (count) => ({ children: { c: { ...plain, replicas: count } } })],
  ["programs with replicas", (count) => ({ children: many(count / 2, { ...plain, replicas: 2 }) })],
  ["supervisors", (count) => ({ children: many(count, { children: { c: plain } }) })],
])("to start and stop ten times as many %s takes ten times the work", (_, configOf) => {
  expect(readsFor(configOf(200)) / readsFor(configOf(20))).toBeLessThan(11);
});
