// The promises about restarts. They go by the order of things, and allow any time between cause and effect.
import { CauseKind } from "../../gen/heartwood/supervisor/v1/supervisor_pb.ts";
import { parseWorkerPath } from "../../lib/tree-path.ts";
import { ELASTIC, SUPERVISOR, WEB } from "../scenario.ts";
import { type Entry, type Harm, type JournalEvent, nameOf, type Start, type Violation } from "./evidence.ts";

export type TakesDown = (failed: string, other: string) => boolean;

interface Restart {
  readonly old: Start;
  readonly next: Start;
}

function restartsIn(ledger: readonly Entry[]): Restart[] {
  const latest = new Map<string, Start>();
  return ledger.flatMap((entry) => {
    if (entry.kind !== "start" || entry.side === "job") return [];
    const old = latest.get(entry.path);
    // Each thread of a worker notes the same run.
    if (old?.run === entry.run) return [];
    latest.set(entry.path, entry);
    return old ? [{ old, next: entry }] : [];
  });
}

/**
 * A run may be replaced if it was harmed, if its definition was changed, or if a sibling that takes it
 * down was harmed. One harm explains one restart of each sibling, and none once its victim is back.
 */
export function needlessRestarts(ledger: readonly Entry[], takesDown: TakesDown): Violation[] {
  const restarts = restartsIn(ledger);
  const successors = new Map(restarts.map(({ old, next }) => [nameOf(old), next.run]));
  const backAt = (harm: Harm): number => successors.get(nameOf(harm)) ?? Number.MAX_SAFE_INTEGER;
  const harms = ledger.filter((entry) => entry.kind === "harm").sort((a, b) => backAt(a) - backAt(b));
  const harmed = new Set(harms.map(nameOf));
  const edits = ledger.filter((entry) => entry.kind === "edit");
  const spent = new Set<string>();

  const isExplained = ({ old, next }: Restart): boolean => {
    // The pool that scales is judged by its attempts.
    if (harmed.has(nameOf(old)) || parseWorkerPath(old.path)?.pool === ELASTIC) return true;
    if (
      edits.some(({ path, version, atMs }) => path === old.path && version > old.version && atMs <= next.atMs)
    )
      return true;
    const use = (harm: Harm): string => `${nameOf(harm)} ${old.path}`;
    const cause = harms.find(
      (harm) =>
        old.run < backAt(harm) &&
        harm.atMs <= next.atMs &&
        takesDown(harm.path, old.path) &&
        !spent.has(use(harm)),
    );
    if (cause) spent.add(use(cause));
    return cause !== undefined;
  };
  return restarts
    .filter((restart) => !isExplained(restart))
    .map(({ old, next }) => ({
      promise: "no healthy child restarted",
      path: old.path,
      text: `${nameOf(old)} was replaced by run ${next.run}, and nothing that was done explains it`,
    }));
}

/**
 * Whether a supervisor ended before it had stored the run's pid, and the run ended before the next could find it.
 * Nobody can then know how it ended, and a notice about its child says so in place of that.
 */
function wasLostInSpawn(run: Start, journal: readonly JournalEvent[]): boolean {
  const startedAt = journal.findLastIndex((event) => nameOf(event) === nameOf(run));
  if (journal[startedAt]?.kind !== "started") return false;
  const since = journal.slice(startedAt + 1);
  const noticeAt = since.findIndex(({ path }) => path === run.path);
  const nextStart = since.slice(noticeAt).find(({ kind }) => kind === "started");
  return noticeAt >= 0 && since[noticeAt]?.run === 0 && nextStart?.path === SUPERVISOR;
}

/** The journal must say how each replaced run ended and why the next began, and blame nobody falsely. */
export function missingReasons(ledger: readonly Entry[], journal: readonly JournalEvent[]): Violation[] {
  const byRun = (...kinds: JournalEvent["kind"][]): Map<string, JournalEvent> =>
    new Map(journal.filter(({ kind }) => kinds.includes(kind)).map((entry) => [nameOf(entry), entry]));
  const [starts, ends] = [byRun("started"), byRun("failed", "ended")];
  const harms = ledger.filter((entry) => entry.kind === "harm");

  const problemOf = ({ old, next }: Restart): string | undefined => {
    const [start, end] = [starts.get(nameOf(next)), ends.get(nameOf(old))];
    if (!start?.cause) return "the journal does not say why it started";
    // Its new run starts first, so the old one may have yet to end.
    if (!end && old.path === WEB) return undefined;
    if (!end && wasLostInSpawn(old, journal)) return undefined;
    if (!end?.cause) return `the journal does not say how run ${old.run} ended`;
    if ([end, start].some(({ message }) => /^$|undefined|NaN|\[object /.test(message)))
      return `"${end.message}" and "${start.message}" cannot be read`;
    const signal = end.kind === "failed" && end.cause === CauseKind.EXIT && end.outsideSignal;
    if (signal && !harms.some((harm) => nameOf(harm) === nameOf(old) && harm.how === signal))
      return `the journal blames a ${signal} that was not sent`;
    const sibling = start.causePath;
    if (
      start.cause === CauseKind.SIBLING &&
      !harms.some(({ path, atMs }) => path === sibling && atMs <= next.atMs)
    )
      return `the journal blames ${sibling}, to which nothing was done`;
    return undefined;
  };
  return restartsIn(ledger)
    .filter(({ old }) => old.side !== "heartwood")
    .flatMap((restart): Violation[] => {
      const problem = problemOf(restart);
      const { next } = restart;
      return problem
        ? [{ promise: "a reason for each restart", path: next.path, text: `${nameOf(next)}: ${problem}` }]
        : [];
    });
}

/** The longest time between two of these moments, which are in order. */
export function longestGapMs(timesMs: readonly number[]): number {
  return timesMs.reduce((most, atMs, index) => Math.max(most, atMs - (timesMs[index - 1] ?? atMs)), 0);
}
