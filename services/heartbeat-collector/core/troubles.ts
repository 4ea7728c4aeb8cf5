// The troubles that a sweep finds: failed components and coverage gaps. One ends only on evidence, so that
// neither a child's restart nor ours resolves an incident and opens it again.
import type { RunComponents } from "./components.ts";
import type { UndeclaredSender } from "./undeclared-senders.ts";
import type { Member } from "./verdicts.ts";

export const GAP_KINDS = ["undeclared_sender", "no_owner"] as const;

interface Facts {
  readonly path: string;
  readonly owner: string;
  readonly cause: string;
}

/** It is stored as JSON. */
export type Trouble = Facts &
  (
    | {
        readonly kind: "component_failed";
        readonly names: readonly string[];
        readonly errors: readonly string[];
      }
    | { readonly kind: "undeclared_sender"; readonly ended: boolean }
    | { readonly kind: "no_owner" }
  );

export interface Recovery extends Pick<Trouble, "path" | "kind"> {
  readonly why: string;
  readonly by: "recovery" | "person";
}

type Resolution = Pick<Recovery, "why" | "by">;

function byPerson(why: string): Resolution {
  return { why, by: "person" };
}

function byRecovery(why: string): Resolution {
  return { why, by: "recovery" };
}

export interface Findings {
  readonly members: ReadonlyMap<string, Member>;
  readonly componentsByPath: ReadonlyMap<string, RunComponents>;
  readonly undeclared: readonly UndeclaredSender[];
  readonly unownedPaths: readonly string[];
  /** Whether a sender at this path may still be sending, though it is not among the undeclared. */
  readonly mayBeSending: (path: string) => boolean;
}

export function keyOf({ path, kind }: Pick<Trouble, "path" | "kind">): string {
  return `${kind} ${path}`;
}

function present({ members, componentsByPath, undeclared, unownedPaths }: Findings): Trouble[] {
  const troubles: Trouble[] = unownedPaths.map((path) => ({
    kind: "no_owner",
    path,
    owner: "",
    cause: `${path} has no \`owner\`, and \`require_owner\` is set`,
  }));
  for (const { path, run, ended } of undeclared) {
    const cause = ended
      ? `heartbeats still come from run ${run} of ${path}, which has ended, so something else has its token or ping URL`
      : `${path} sends heartbeats, but its config has no \`heartbeat\`, so its silence would go unnoticed`;
    troubles.push({ kind: "undeclared_sender", path, owner: members.get(path)?.owner ?? "", cause, ended });
  }
  for (const [path, { run, components }] of componentsByPath) {
    const member = members.get(path);
    const failed = components.filter(({ healthy, lasting }) => !healthy && lasting);
    if (!member?.live || member.run !== run || failed.length === 0) continue;
    const names = failed.map(({ name }) => name);
    const subject = names.length === 1 ? "a component that stays" : "components that stay";
    troubles.push({
      kind: "component_failed",
      path,
      owner: member.owner,
      cause: `${path} has ${subject} unhealthy: ${names.join(", ")}`,
      names,
      errors: failed.map(({ name, lastError }) => `${name}: ${lastError || "unhealthy"}`),
    });
  }
  return troubles;
}

/** Why a trouble that is no longer seen is over, or undefined while that is not certain. */
function resolutionOf(
  trouble: Trouble,
  { members, componentsByPath, mayBeSending }: Findings,
): Resolution | undefined {
  if (trouble.kind === "no_owner") return byPerson("it has an owner, or no longer needs one");
  const { path } = trouble;
  const member = members.get(path);
  const gone = !member
    ? byPerson("it was removed")
    : member.retired
      ? byPerson("it was stopped, or has ended")
      : undefined;
  if (trouble.kind === "undeclared_sender") {
    const mended =
      gone ?? (member?.declaresHeartbeats ? byPerson("its config declares its heartbeats") : undefined);
    if (mended && !trouble.ended) return mended;
    return mayBeSending(path) ? undefined : byRecovery("its heartbeats have stopped");
  }
  if (gone) return gone;
  if (!member?.declaresHeartbeats) return byPerson("it no longer sends heartbeats");
  const inside = componentsByPath.get(path);
  if (!member.live || inside?.run !== member.run) return undefined;
  const suspects = inside.components.filter(({ name }) => trouble.names.includes(name));
  if (suspects.length === 0) return byRecovery("it no longer has that component");
  return suspects.every(({ healthy, lasting }) => healthy && lasting)
    ? byRecovery("it is healthy again")
    : undefined;
}

/** Both tables are by `keyOf`. */
export function reviewTroubles(
  before: ReadonlyMap<string, Trouble>,
  findings: Findings,
): { troubles: Map<string, Trouble>; recoveries: Recovery[] } {
  const troubles = new Map(present(findings).map((trouble) => [keyOf(trouble), trouble]));
  const recoveries: Recovery[] = [];
  for (const [key, trouble] of before) {
    if (troubles.has(key)) continue;
    const resolution = resolutionOf(trouble, findings);
    if (resolution === undefined) troubles.set(key, trouble);
    else recoveries.push({ path: trouble.path, kind: trouble.kind, ...resolution });
  }
  return { troubles, recoveries };
}
