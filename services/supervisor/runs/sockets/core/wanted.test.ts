import { expect, test } from "vitest";
import { Rig } from "../../../../../test/simulation/rig.ts";
import { isComingBack } from "./wanted.ts";

function treeWith(keys = {}) {
  const rig = new Rig({ effect() {} });
  const web = { command: "x", listen: 80, depends_on: ["db"], ...keys };
  rig.configure({ children: { db: { command: "x" }, app: { children: { web } } } });
  return {
    crash: (path) => rig.tell(path, { type: "ended", exit: { kind: "code", code: 1 } }),
    ask: (type, path) => rig.send({ type, path, what: "it was asked for" }),
    web: () => {
      const node = rig.tree.nodes.get("app/web");
      return [node.phase.kind, isComingBack(rig.tree, node)];
    },
  };
}

test("clients wait through a backoff, and not for a child that is stopped, itself or with its supervisor", () => {
  const { crash, ask, web } = treeWith();
  crash("app/web");
  crash("app/web");
  expect(web()).toEqual(["backoff", true]);
  ask("stop", "app");
  expect(web()[1]).toBe(false);
  ask("start", "app");
  ask("stop", "app/web");
  expect(web()).toEqual(["idle", false]);
});

test.each([
  [{ max_restarts: 0 }, "parked"],
  ["temporary", "done"],
])("clients do not wait for a child with restart: %j that is %s", (restart, phase) => {
  const { crash, web } = treeWith({ restart });
  crash("app/web");
  expect(web()).toEqual([phase, false]);
});

test("clients wait while a dependency backs off, and not once it is stopped", () => {
  const { crash, ask, web } = treeWith();
  crash("db");
  crash("db");
  crash("app/web");
  expect(web()).toEqual(["idle", true]);
  ask("stop", "db");
  expect(web()).toEqual(["idle", false]);
});
