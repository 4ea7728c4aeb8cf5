// The promise about `heartwood check`: it names what is lastingly wrong, and nothing that has never been.
import { ProblemKind } from "../../gen/heartwood/supervisor/v1/problems_pb.ts";
import { isWithin } from "../../lib/tree-path.ts";
import {
  BRITTLE,
  CULPRIT,
  DISK,
  FRAGILE,
  JOB,
  NEST,
  ONCE,
  ORDERED_IN_REDIS,
  SERVICE_PATHS,
  SPENDER,
  SUPERVISOR,
} from "../scenario.ts";
import { type Entry, type FaultChange, nameOf, type ObservedProcess, type Violation } from "./evidence.ts";

/** How many answers in a row may leave out a fault that Heartwood has only just had the chance to see. */
export const PATIENCE = 5;
/** A child's third failure in a row shows that Heartwood has dealt with two. */
const FAILURES = 3;
const POOL_MANAGER = "system/pool-manager";

const { RESTARTING, PARKED, ON_TRIAL, FAILED, JOB_FAILED, DEAD_TASKS, SERVICE_DOWN } = ProblemKind;
const { ESCALATED, FLAPPING, POOL_FAILING, SPEND_LIMIT, DISK_FULL } = ProblemKind;

/** What `check` may call each thing that is broken. Without a restart-manager nothing is parked. */
const KINDS: Readonly<Record<string, readonly ProblemKind[]>> = {
  [BRITTLE]: [RESTARTING],
  [FRAGILE]: [PARKED, ON_TRIAL, RESTARTING],
  [ONCE]: [FAILED],
  [JOB]: [JOB_FAILED],
  [CULPRIT]: [ESCALATED, RESTARTING],
};

/** The kinds that need a fault at or under their path. A busy machine is never enough for one. */
const NEED_HARM = [PARKED, ON_TRIAL, FAILED, ESCALATED, FLAPPING, SPEND_LIMIT];
/** The kinds that no fault of the run's can cause. */
const IMPOSSIBLE = [
  ProblemKind.STATE_LOST,
  ProblemKind.TASKS_LOST,
  ProblemKind.STRANDED_TASKS,
  ProblemKind.SINK_FAILING,
  ProblemKind.COMPONENT_FAILED,
  ProblemKind.OVER_LIMIT,
  ProblemKind.STALLING,
  ProblemKind.LONG_REST,
  ProblemKind.RESTART_LOOP,
  ProblemKind.SPEND_UNREPORTED,
];

/** Something that is wrong, by the ledger and /proc. */
export interface ActiveFault {
  /** The same for as long as it lasts without a break. */
  readonly key: string;
  readonly what:
    | "broken child"
    | "failing job"
    | "dead task"
    | "frozen service"
    | "Redis outage"
    | "spending limit";
  readonly path: string;
  readonly kinds: readonly ProblemKind[];
  /** The services that must answer for it to be known. */
  readonly knownTo: readonly string[];
  readonly patience: number;
}

/** What `check` said. */
export interface Answer {
  readonly exitCode: number;
  readonly problems: readonly { readonly path: string; readonly kind: ProblemKind; readonly text: string }[];
}

/** `since` is the ledger from the break on. */
function wrongAfter(
  turn: FaultChange,
  since: readonly Entry[],
  alive: readonly ObservedProcess[],
): ActiveFault | undefined {
  const { path, task, atMs } = turn;
  const common = { path, knownTo: [SUPERVISOR], patience: PATIENCE };
  if (task !== undefined)
    return {
      ...common,
      key: task,
      what: "dead task",
      kinds: [DEAD_TASKS],
      knownTo: [SUPERVISOR, POOL_MANAGER],
    };
  const key = `${path} ${atMs}`;
  if (path === SPENDER) return { ...common, key, what: "spending limit", kinds: [SPEND_LIMIT], patience: 0 };
  if (path === `pools/${ORDERED_IN_REDIS}`)
    return {
      ...common,
      key,
      what: "Redis outage",
      kinds: [POOL_FAILING],
      knownTo: [SUPERVISOR, POOL_MANAGER],
    };
  // Heartwood learns of a full disk only when a write fails, which cannot be seen from outside.
  if (path === DISK) return undefined;
  const blackoutAt = since.findLastIndex(({ kind }) => kind === "blackout");
  const failedIn = (entries: readonly Entry[]): number =>
    new Set(
      entries.flatMap((entry) => (entry.kind === "harm" && isWithin(entry.path, path) ? entry.run : [])),
    ).size;
  const shows =
    path === ONCE
      ? failedIn(since) > 0 && !alive.some((seen) => seen.path === path)
      : failedIn(since.slice(blackoutAt + 1)) >= FAILURES;
  if (!shows) return undefined;
  // Each new run of the temporary child is a new failure.
  const spell = `${key} ${blackoutAt} ${path === ONCE ? failedIn(since) : ""}`;
  return {
    ...common,
    key: spell,
    what: path === JOB ? "failing job" : "broken child",
    kinds: KINDS[path] ?? [],
  };
}

export function activeFaultsIn(ledger: readonly Entry[], alive: readonly ObservedProcess[]): ActiveFault[] {
  const unmended = new Map<string, { turn: FaultChange; index: number }>();
  for (const [index, turn] of ledger.entries()) {
    if (turn.kind === "break") unmended.set(turn.task ?? turn.path, { turn, index });
    if (turn.kind === "mend") unmended.delete(turn.task ?? turn.path);
  }
  const frozen = alive.filter(({ path, frozenAt }) => frozenAt !== undefined && SERVICE_PATHS.includes(path));
  return [
    ...[...unmended.values()].flatMap(
      ({ turn, index }) => wrongAfter(turn, ledger.slice(index), alive) ?? [],
    ),
    // It cannot have answered, so no patience is due.
    ...frozen.map(
      (seen): ActiveFault => ({
        key: `${nameOf(seen)} ${seen.frozenAt}`,
        what: "frozen service",
        path: seen.path,
        kinds: [SERVICE_DOWN],
        knownTo: [SUPERVISOR],
        patience: 0,
      }),
    ),
  ];
}

/** `ledger` is read after the answer was given. */
export function falseAlarms({ problems }: Answer, ledger: readonly Entry[]): Violation[] {
  const isFalse = ({ path, kind }: Answer["problems"][number]): boolean => {
    if (kind === DISK_FULL) return !ledger.some((entry) => entry.path === DISK);
    if (!NEED_HARM.includes(kind)) return IMPOSSIBLE.includes(kind);
    return !ledger.some((entry) => entry.kind === "harm" && isWithin(entry.path, path));
  };
  return problems
    .filter(isFalse)
    .map(({ path, text }) => ({ promise: "check raises no false alarm", path, text: `check said: ${text}` }));
}

/** Holds each answer of `check` against what was wrong from before it was run until after it had ended. */
export class Audit {
  /** For each thing that is wrong, how many more answers may leave it out. None may, once one has named it. */
  #patience = new Map<string, number>();

  judge(
    before: readonly ActiveFault[],
    answer: Answer,
    after: readonly ActiveFault[],
  ): { named: ActiveFault[]; violations: Violation[] } {
    const { exitCode, problems } = answer;
    const lists = (path: string, kinds: readonly ProblemKind[]): boolean =>
      problems.some((problem) => problem.path === path && kinds.includes(problem.kind));
    const said = problems.map(({ text }) => text).join("; ") || "nothing";
    const promise = "check names what is wrong";
    const named: ActiveFault[] = [];
    const violations: Violation[] = [];
    if (exitCode !== Number(problems.length > 0))
      violations.push({ promise, text: `check exited with ${exitCode}, and listed ${said}` });
    const earlier = this.#patience;
    this.#patience = new Map();
    for (const wrong of before.filter(({ key }) => after.some((still) => still.key === key))) {
      const { key, what, path, kinds, knownTo } = wrong;
      let patience = earlier.get(key) ?? wrong.patience;
      // The dead tasks of a queue that cannot be read are unknown.
      const isUnknown =
        knownTo.some((service) => lists(service, [SERVICE_DOWN])) || lists(path, [POOL_FAILING]);
      if (lists(path, kinds) || (path === CULPRIT && lists(NEST, kinds))) {
        named.push(wrong);
        patience = 0;
      } else if (!isUnknown && patience-- <= 0) {
        violations.push({ promise, path, text: `check left out the ${what} at ${path}, and listed ${said}` });
      }
      this.#patience.set(key, patience);
    }
    return { named, violations };
  }
}
