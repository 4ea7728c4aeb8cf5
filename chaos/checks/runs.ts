// The rules about what must, or may not, come between two runs of a child. They go by the ledger's order alone.
import { BYSTANDER, CULPRIT, HOOKED, NEST_RESTARTS, SPENDER } from "../scenario.ts";
import { type Entry, nameOf, type Violation } from "./evidence.ts";

/** Each run follows its own `before_start`, and the `after_stop` of the run before it. After `down`, the last has had its own too. */
export function missedHooks(ledger: readonly Entry[], isDown = false): Violation[] {
  const done = new Set<string>();
  const missed: string[] = [];
  const expectHook = (hook: string, run: number | undefined, when: string): void => {
    if (run !== undefined && !done.has(`${hook} ${run}`))
      missed.push(`${hook} of run ${run} had not ended ${when}`);
  };
  let lastRun: number | undefined;
  for (const entry of ledger) {
    if (entry.kind === "hook") done.add(`${entry.how} ${entry.run}`);
    if (entry.kind !== "start" || entry.path !== HOOKED) continue;
    expectHook("after_stop", lastRun, `when ${nameOf(entry)} began`);
    expectHook("before_start", entry.run, `when ${nameOf(entry)} began`);
    lastRun = entry.run;
  }
  if (isDown) expectHook("after_stop", lastRun, "when `down` returned");
  return missed.map((text) => ({ promise: "hooks run in order", path: HOOKED, text }));
}

/** A supervisor gives up, and so restarts its healthy child, only once the other has failed more often than its budget allows. */
export function earlyEscalations(ledger: readonly Entry[]): Violation[] {
  let failed: Set<number> | undefined;
  return ledger.flatMap((entry): Violation[] => {
    if (entry.kind === "harm" && entry.path === CULPRIT) failed?.add(entry.run);
    if (entry.kind !== "start" || entry.path !== BYSTANDER) return [];
    const failures = failed?.size;
    failed = new Set();
    if (failures === undefined || failures > NEST_RESTARTS) return [];
    const text = `${nameOf(entry)} began after only ${failures} failures of ${CULPRIT}`;
    return [{ promise: "a supervisor gives up at its budget", path: BYSTANDER, text }];
  });
}

export function startsOverLimit(ledger: readonly Entry[]): Violation[] {
  let isReached = false;
  return ledger.flatMap((entry): Violation[] => {
    if (entry.path !== SPENDER) return [];
    if (entry.kind === "break" || entry.kind === "mend") isReached = entry.kind === "break";
    if (entry.kind !== "start" || !isReached) return [];
    const text = `${nameOf(entry)} began although its limit had been reached`;
    return [{ promise: "spending is counted once", path: SPENDER, text }];
  });
}
