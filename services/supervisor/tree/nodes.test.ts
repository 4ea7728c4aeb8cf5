import { expect, test } from "vitest";
import { Nodes } from "./nodes.ts";

const COUNT = 100;
const paths = Array.from({ length: COUNT }, (_, index) => `g/${index}`);
const leaf = (isOn) => ({ parent: "g", children: [], isOn });
const isOn = (_, node) => node.isOn;
const hasOneOn = ({ nodes }, { path }) => nodes.someChild(path, isOn);

function allOff() {
  return new Nodes([
    ["", { parent: null, children: ["g"] }],
    ["g", { path: "g", parent: "", children: paths }],
    ...paths.map((path) => [path, leaf(false)]),
  ]);
}

test("every copy keeps its own nodes, and a search finds just those that pass", () => {
  const versions = [{ nodes: allOff(), on: [] }];
  for (let turn = 0; turn < 3 * COUNT; turn++) {
    const last = versions.at(-1);
    const index = (turn * 37) % COUNT;
    const on = last.on.includes(index) ? last.on.filter((each) => each !== index) : [...last.on, index];
    const nodes = last.nodes.copy();
    nodes.set(paths[index], leaf(on.includes(index)));
    versions.push({ nodes, on: on.sort((a, b) => a - b) });
    for (const { nodes: each, on: expected } of [versions.at(-1), versions[turn >> 1]]) {
      const [forward, backward] = [[], []];
      for (let at = each.nextChild("g", isOn); at >= 0; at = each.nextChild("g", isOn, at)) forward.push(at);
      for (let at = each.previousChild("g", isOn); at >= 0; at = each.previousChild("g", isOn, at))
        backward.unshift(at);
      expect([forward, backward, each.someChild("", hasOneOn)]).toEqual([
        expected,
        expected,
        expected.length > 0,
      ]);
    }
  }
  for (const { nodes, on } of versions)
    expect([...nodes.values()].flatMap((node, index) => (node.isOn ? index - 2 : []))).toEqual(on);
});

test("a copy may gain and lose nodes, and the original does not", () => {
  const nodes = allOff();
  expect(nodes.someChild("", hasOneOn)).toBe(false);
  const copy = nodes.copy();
  copy.delete("g/0");
  copy.set("g/new", leaf(true));
  copy.set("g", { ...copy.get("g"), children: [...paths.slice(1), "g/new"] });
  expect([copy.someChild("", hasOneOn), copy.nextChild("g", isOn)]).toEqual([true, COUNT - 1]);
  expect([nodes.someChild("", hasOneOn), nodes.has("g/0"), nodes.has("g/new")]).toEqual([false, true, false]);
});
