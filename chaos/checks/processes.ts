// The promises about which processes may be alive. None of these checks depends on how long anything takes.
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

/** A look at /proc takes time, so two runs are known to overlap only when two looks in a row show both. */
export function secondCopies(
  earlier: readonly ObservedProcess[],
  later: readonly ObservedProcess[],
): Violation[] {
  const before = new Set(earlier.map(nameOf));
  const firsts = new Map<string, ObservedProcess>();
  return later
    .filter((seen) => seen.path !== "" && before.has(nameOf(seen)))
    .flatMap((seen): Violation[] => {
      const first = firsts.get(seen.path) ?? seen;
      firsts.set(seen.path, first);
      if (first.run === seen.run) return [];
      const text = `${nameOf(first)} with pid ${first.pid} and ${nameOf(seen)} with pid ${seen.pid} are both alive`;
      return [{ promise: "no second copy", path: seen.path, text }];
    });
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
