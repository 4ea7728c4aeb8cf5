// The words and colours for what the services say. Nothing here judges whether something is wrong.
import { type Problem, ProblemKind, Severity } from "../../gen/heartwood/supervisor/v1/problems_pb.ts";
import { type Child, ChildState } from "../../gen/heartwood/supervisor/v1/supervisor_pb.ts";
import { isWithin } from "../../lib/tree-path.ts";
import { wordsOf } from "../../lib/wording.ts";

/** How a state is coloured. Colour never stands alone: the state's name is always beside it. */
export type Tone = "good" | "busy" | "warn" | "bad" | "idle";

export interface Status {
  readonly label: string;
  readonly tone: Tone;
}

/** For a child with no problem at or under it. */
const CALM_TONES: Partial<Record<ChildState, Tone>> = {
  [ChildState.STARTING]: "busy",
  [ChildState.STOPPING]: "busy",
  [ChildState.BACKOFF]: "busy",
  [ChildState.RUNNING]: "good",
};

/** A severity that only a newer version knows is worse than those that this one knows. */
export function toneOf(severity: Severity): Tone {
  return severity === Severity.WARNING ? "warn" : "bad";
}

export function problemStatus({ kind, severity }: Problem): Status {
  return { label: wordsOf(ProblemKind, kind), tone: toneOf(severity) };
}

/** `own` is the worst problem at the child's own path. */
export function childStatus({ state, severity }: Child, own: Problem | undefined): Status {
  const label = wordsOf(ChildState, state);
  if (severity === Severity.UNSPECIFIED) return { label, tone: CALM_TONES[state] ?? "idle" };
  if (own?.severity === severity) return problemStatus(own);
  const whileRunning = severity === Severity.WARNING ? "degraded" : "failing";
  return { label: state === ChildState.RUNNING ? whileRunning : label, tone: toneOf(severity) };
}

/** Each item with the problems at or under its path, in the order of the worst of each. */
export function worstFirst<Item>(
  items: readonly Item[],
  problems: readonly Problem[],
  pathOf: (item: Item) => string,
): { item: Item; problems: Problem[] }[] {
  const rankOf = ([worst]: readonly Problem[]): number => (worst ? problems.indexOf(worst) : problems.length);
  return items
    .map((item) => ({ item, problems: problems.filter(({ path }) => isWithin(path, pathOf(item))) }))
    .sort((a, b) => rankOf(a.problems) - rankOf(b.problems));
}
