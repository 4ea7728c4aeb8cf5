import { expect, onTestFinished, test, vi } from "vitest";
import { ChildKind, ChildState, EventKind } from "../../../gen/heartwood/supervisor/v1/supervisor_pb.ts";
import { Authority } from "../../../lib/access/authority.ts";
import { Notifier } from "../../../lib/async/notifier.ts";
import { Mailboxes } from "../core/mailboxes.ts";
import { Directory } from "./directory.ts";

/** A directory that has listed a tree of a, b and c. `settle` returns what it has asked for since the last call. */
async function following() {
  vi.useFakeTimers();
  const over = new AbortController();
  onTestFinished(() => {
    over.abort();
    vi.useRealTimers();
  });
  const tree = { runs: { a: 1, b: 2, c: 3 }, isAway: false };
  const [asked, batches, happened] = [[], [], new Notifier()];
  const supervisor = {
    watchEvents(_, { onOpen, signal }) {
      onOpen();
      return happened.stream(() => batches.shift(), signal);
    },
    async listChildren({ onlyPaths }) {
      if (tree.isAway) throw new Error("away");
      asked.push(onlyPaths ?? "all");
      const children = Object.entries(tree.runs)
        .filter(([path]) => onlyPaths?.includes(path) ?? true)
        .map(([path, run]) => ({ path, run, kind: ChildKind.PROCESS, state: ChildState.RUNNING }));
      return { children, nextPageToken: "" };
    },
  };
  const authority = new Authority("secret");
  const service = {
    authority,
    signal: over.signal,
    peer: () => ({ client: () => supervisor }),
    keepOpen: (_, session) => void session(over.signal),
  };
  const boxes = new Mailboxes();
  const directory = new Directory(service, (...listing) => boxes.learn(...listing));
  const settle = async (...events) => {
    batches.push({ events });
    happened.notify();
    await vi.advanceTimersByTimeAsync(10_000);
    return asked.splice(0);
  };
  expect(await settle()).toEqual(["all"]);
  return { tree, authority, boxes, directory, settle };
}

const started = (path, run) => ({ kind: EventKind.STARTED, path, run });

test("only the paths that events name are listed again, and the other names stay", async () => {
  const { tree, boxes, directory, settle } = await following();
  tree.runs.a = 4;
  expect(await settle(started("a", 4), started("b", 2), started("a", 4))).toEqual([["a", "b"]]);
  expect([boxes.isStale({ path: "a", run: 1 }), boxes.has("c")]).toEqual([true, true]);
  tree.runs.d = 5;
  await directory.refresh("d");
  expect([boxes.has("d"), await settle()]).toEqual([true, [["d"]]]);
});

test("a process that leaves the tree with no event loses its name", async () => {
  const { tree, authority, boxes, settle } = await following();
  authority.updateHolders({ complete: true, firstRuns: tree.runs, removed: [], nextRun: 4 });
  tree.runs = { a: 1, b: 2 };
  authority.updateHolders({ complete: false, firstRuns: {}, removed: ["c"], nextRun: 4 });
  expect([await settle(), boxes.has("c")]).toEqual([[["c"]], false]);
  tree.runs = { a: 1 };
  authority.updateHolders({ complete: true, firstRuns: tree.runs, removed: [], nextRun: 4 });
  expect([await settle(), boxes.has("b"), boxes.has("a")]).toEqual([[["b"]], false, true]);
});

test("the whole tree is listed after a notice about no run, and after changes to more paths than a page holds", async () => {
  const { settle } = await following();
  expect(await settle({ kind: EventKind.NOTICE, path: "", run: 0 })).toEqual(["all"]);
  expect(await settle(...Array.from({ length: 1001 }, (_, run) => started(`x.${run}`, run)))).toEqual([
    "all",
  ]);
});

test("a listing that fails is tried again", async () => {
  const { tree, settle } = await following();
  tree.isAway = true;
  expect(await settle(started("a", 1))).toEqual([]);
  tree.isAway = false;
  expect(await settle()).toEqual([["a"]]);
});
