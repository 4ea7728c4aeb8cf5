// The promises about which processes may be alive. None of these checks depends on how long anything takes.
import { parseWorkerPath } from "../../lib/tree-path.ts";
import { ELASTIC, ELASTIC_WORKERS, WEB } from "../scenario.ts";
import { type Entry, nameOf, type ObservedProcess, type Violation } from "./evidence.ts";

export function clashes(ledger: readonly Entry[]): Violation[] {
  return ledger
    .filter((entry) => entry.kind === "clash")
    .map((clash) => ({
      promise: "no second copy",
      path: clash.path,
      text: `${nameOf(clash)} started while a process of an earlier run held its lock`,
    }));
}

/** A look at /proc takes time, so runs are known to overlap only when two looks in a row show them all. */
function overlapping(
  earlier: readonly ObservedProcess[],
  later: readonly ObservedProcess[],
): ObservedProcess[] {
  const before = new Set(earlier.map(nameOf));
  const lasting = later.filter((seen) => seen.path !== "" && before.has(nameOf(seen)));
  return [...new Map(lasting.map((seen) => [nameOf(seen), seen])).values()];
}

function describeAll(runs: readonly ObservedProcess[]): string {
  return `${runs.map((seen) => `${nameOf(seen)} with pid ${seen.pid}`).join(" and ")} are alive at once`;
}

/** A child whose new run starts first may have two runs, and never three. */
export function secondCopies(
  earlier: readonly ObservedProcess[],
  later: readonly ObservedProcess[],
): Violation[] {
  const runs = overlapping(earlier, later);
  return [...new Set(runs.map(({ path }) => path))].flatMap((path): Violation[] => {
    const copies = runs.filter((seen) => seen.path === path);
    const isTooMany = copies.length > (path === WEB ? 2 : 1);
    return isTooMany ? [{ promise: "no second copy", path, text: describeAll(copies) }] : [];
  });
}

export function surplusWorkers(
  earlier: readonly ObservedProcess[],
  later: readonly ObservedProcess[],
): Violation[] {
  const workers = overlapping(earlier, later).filter(({ path }) => parseWorkerPath(path)?.pool === ELASTIC);
  if (workers.length <= ELASTIC_WORKERS) return [];
  return [{ promise: "a pool scales", path: `pools/${ELASTIC}`, text: describeAll(workers) }];
}

/** `ended` names the runs whose end Heartwood had reported before the look began. */
export function orphans(
  alive: readonly ObservedProcess[],
  ended: { has(name: string): boolean },
): Violation[] {
  return alive
    .filter((seen) => ended.has(nameOf(seen)))
    .map((seen) => ({
      promise: "no orphan",
      path: seen.path,
      text: `pid ${seen.pid} (${seen.command}) has outlived ${nameOf(seen)}`,
    }));
}
