import { useEffect } from "preact/hooks";
import { Severity } from "../../gen/heartwood/supervisor/v1/problems_pb.ts";
import { type Child, ChildState, Role } from "../../gen/heartwood/supervisor/v1/supervisor_pb.ts";
import type { Actions } from "../data/actions.ts";
import type { Live } from "../data/live.ts";
import { reportOfChange, type Verb } from "../model/reports.ts";
import { isProcess, subtreeOf } from "../model/tree.ts";
import { ActionButton } from "./actions.tsx";

const CALLS = { start: "startChild", restart: "restartChild", stop: "stopChild" } as const;
const LABELS = { start: "Start", restart: "Restart", stop: "Stop" } as const;
/** A child that keeps crashing is running for a moment after each restart. */
const MENDED_AFTER_MS = 5000;

/** For the roles with which the supervisor always refuses some. */
const VERBS: Partial<Record<Role, readonly Verb[]>> = {
  [Role.SUPERVISOR_SERVICE]: [],
  [Role.WORKER]: [],
  [Role.SERVICES]: ["restart"],
  [Role.SERVICE]: ["restart"],
  [Role.JOBS]: ["start", "stop"],
  [Role.JOB]: ["start", "stop"],
  [Role.JOB_RUN]: ["stop"],
};

function isPointless(verb: Verb, { tree }: Live, child: Child): boolean {
  if (verb === "stop") return child.state === ChildState.STOPPED;
  if (verb === "restart") return false;
  return subtreeOf(tree, child.path).every(({ state, role }) =>
    role === Role.JOB
      ? state !== ChildState.STOPPED && state !== ChildState.RESTING
      : state === ChildState.RUNNING || state === ChildState.STARTING,
  );
}

function isMended({ tree, nowMs }: Live, path: string): boolean {
  const { child, startedAtMs = nowMs } = tree.get(path) ?? {};
  const hasStayedUp = child?.state === ChildState.RUNNING && nowMs - startedAtMs >= MENDED_AFTER_MS;
  return hasStayedUp && child.severity === Severity.UNSPECIFIED;
}

/** Start, Restart and Stop. Only the one under way is held back: a start that never gets ready must be stoppable. */
export function Controls({ live, child, actions }: { live: Live; child: Child; actions: Actions }) {
  const { path, role } = child;
  const outdated = actions.reports.find(
    ({ failedPaths, atMs }) =>
      live.nowMs - atMs >= MENDED_AFTER_MS && failedPaths?.every((each) => isMended(live, each)),
  );
  useEffect(() => {
    if (outdated) actions.dismiss(outdated);
  }, [outdated]);
  if (!live.api.canControl) return null;

  const questionOf = (verb: Verb): string | undefined =>
    verb === "start" || isProcess(child) ? undefined : `${LABELS[verb]} everything under ${path}?`;
  return (
    <>
      {(VERBS[role] ?? (["start", "restart", "stop"] as const)).map((verb) => (
        <ActionButton
          key={verb}
          actions={actions}
          name={`The ${verb}`}
          isOff={live.connection !== "live" || isPointless(verb, live, child)}
          question={questionOf(verb)}
          act={async () =>
            reportOfChange(verb, path, (await live.api.supervisor[CALLS[verb]]({ path })).outcome)
          }
        >
          {LABELS[verb]}
        </ActionButton>
      ))}
    </>
  );
}
