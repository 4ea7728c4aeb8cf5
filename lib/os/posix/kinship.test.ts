import { expect, test } from "vitest";
import { kinship, mainAmong, markIn } from "./kinship.ts";
import { parseListing } from "./ps.ts";

const row = (pid, parent, group, startTime = "then") => ({ pid, parent, group, startTime });

/** Run 7 was begun by pid 10, and we are pid 5. */
function members(rows, { known = [], justEnded = [] } = {}) {
  const evidence = {
    known: new Map([10, ...known].map((pid) => [`${pid} then`, 7])),
    groups: new Map([[10, 7]]),
    justEnded: new Set(justEnded),
    ownPid: 5,
  };
  return [...kinship([row(1, 0, 1), row(4, 1, 4), row(5, 4, 5), ...rows], evidence).keys()].sort();
}

test("a family takes in its orphans, and the groups that its members lead", () => {
  const rows = [
    row(14, 1, 12),
    row(13, 12, 12),
    row(12, 11, 12),
    row(11, 1, 10),
    row(10, 5, 10),
    row(20, 1, 20),
  ];
  expect(members(rows)).toEqual([10, 11, 12, 13, 14]);
});

test("a pid or a group number that may have passed to a stranger is not believed", () => {
  expect(members([row(10, 1, 10, "later"), row(11, 10, 10)])).toEqual([]);
  const leaderless = [row(11, 1, 10), row(12, 1, 10)];
  expect(members(leaderless)).toEqual([]);
  expect(members(leaderless, { justEnded: [10] })).toEqual([11, 12]);
  expect(members(leaderless, { known: [12] })).toEqual([11, 12]);
});

test("a mark claims neither a stranger's group nor our own ancestors", () => {
  expect(members([row(30, 1, 30), row(31, 30, 30), row(32, 4, 4)], { known: [31, 4, 5] })).toEqual([31]);
});

test("a mark counts only in the environment, and only for this folder", () => {
  const grep = "grep HEARTWOOD_MARK=abc.3";
  expect(markIn(`${grep} HOME=/`, grep, "abc")).toBeUndefined();
  expect(markIn("sleep OLD_HEARTWOOD_MARK=abc.3 HEARTWOOD_MARK=abd.3", "sleep", "abc")).toBeUndefined();
  expect(markIn(`${grep} HEARTWOOD_MARK=abc.4 HOME=/`, grep, "abc")).toBe(4);
});

test("the times of both macOS and Linux are read", () => {
  const listing = `
  501     1   501 Ss     2048 123:04.56 Tue Mar  3 09:08:07 2026     /bin/a b
   77   501   501 Z         0 1-02:03:04 Tue Mar 10 09:08:07 2026 <defunct>`;
  expect(parseListing(listing)).toMatchObject([
    { pid: 501, parent: 1, dead: false, memoryBytes: 2 ** 21, cpuMs: 7_384_560, command: "/bin/a b" },
    { pid: 77, group: 501, dead: true, cpuMs: 93_784_000, startTime: "Tue Mar 10 09:08:07 2026" },
  ]);
});

test("a run's main process is its oldest, unless that leads no group", () => {
  const [early, late] = ["Wed Sep 30 23:59:59 2026", "Thu Oct 1 00:00:00 2026"];
  const pidOf = (...rows) => mainAmong(rows)?.pid;
  // The pids have wrapped around.
  expect(pidOf(row(3, 900, 3, early), row(4, 1, 4, late), row(900, 1, 900, early))).toBe(900);
  expect(pidOf(row(11, 1, 10, early), row(12, 1, 12, late))).toBeUndefined();
  expect(pidOf()).toBeUndefined();
});
