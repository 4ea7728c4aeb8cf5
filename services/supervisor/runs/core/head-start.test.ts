import { expect, test } from "vitest";
import { headStartMs } from "./head-start.ts";

const SERVICES = ["system/a", "system/b", "system/c", "system/gateway"];

function delaysOf({ due = 104, cores = 2, starts = 1, letsRootStart = true }) {
  const nodes = new Map([
    ["system", { spec: { kind: "group", letsRootStart }, children: SERVICES }],
    ...[...SERVICES, "child"].map((path) => [path, { starts }]),
  ]);
  return [...SERVICES, "child"].map((path) => headStartMs({ nodes }, path, due, cores));
}

test.each([
  ["on two cores, one service starts beside the children", {}, [200, 200, 200, 0, 0]],
  ["on one core, none does", { cores: 1 }, [200, 200, 200, 200, 0]],
  ["with a core for each, none waits", { cores: 5 }, [0, 0, 0, 0, 0]],
  ["the wait is bounded", { due: 10_000 }, [250, 250, 250, 0, 0]],
  ["none waits if no child is due", { due: 4 }, [0, 0, 0, 0, 0]],
  ["none waits if the children wait for it", { letsRootStart: false }, [0, 0, 0, 0, 0]],
  ["a restart never waits", { starts: 2 }, [0, 0, 0, 0, 0]],
])("%s", (_, given, delays) => expect(delaysOf(given)).toEqual(delays));
