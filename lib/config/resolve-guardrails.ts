import { fieldsOf } from "./key.ts";
import type { ProgramInput } from "./keys/child.ts";
import { progressKeys, restKeys } from "./keys/guardrails.ts";
import { refuserOf, type Scope, within } from "./resolve-common.ts";
import type { HeartbeatConfig, ProgramConfig, ProgressConfig, RestConfig } from "./types.ts";
import { formatDuration } from "./units.ts";

function resolveProgress(
  scope: Scope,
  input: NonNullable<ProgramInput["progress"]>,
  heartbeat: HeartbeatConfig | null,
): ProgressConfig {
  const progress = fieldsOf(progressKeys, input);
  const { output, file, tasks, timeoutMs } = progress;
  if (!output && file === null && !tasks)
    within(scope, "progress").report(
      [],
      "needs `output: true`, `file` or `tasks: true`",
      "output",
      "file",
      "tasks",
    );
  if (tasks && !heartbeat)
    scope.report(
      ["progress", "tasks"],
      "needs `heartbeat`, since heartbeats carry the counts of tasks",
      "heartbeat",
    );
  else if (tasks && heartbeat && timeoutMs <= heartbeat.intervalMs)
    scope.report(
      ["progress", "timeout"],
      `must be longer than the time between heartbeats, which is ${formatDuration(heartbeat.intervalMs)}`,
    );
  return progress;
}

function resolveRest(scope: Scope, input: NonNullable<ProgramInput["rest"]>): RestConfig {
  const rest = fieldsOf(restKeys, input);
  if (rest.exitCodes.length === 0 && rest.log === null)
    within(scope, "rest").report([], "needs `exit_codes` or `log`", "exit_codes", "log");
  if (rest.log !== null && new RegExp(rest.log).test(""))
    scope.report(["rest", "log"], "matches an empty line, so any output could make it rest");
  return rest;
}

export function resolveGuardrails(
  scope: Scope,
  input: ProgramInput,
  heartbeat: HeartbeatConfig | null,
): Pick<ProgramConfig, "progress" | "rest"> {
  const { progress, rest, stdin } = input;
  if (stdin === "attach")
    refuserOf(scope, input)(
      ["progress", "rest"],
      "does not apply with `stdin: attach`, where each client gets one run",
    );
  return {
    ...(progress && { progress: resolveProgress(scope, progress, heartbeat) }),
    ...(rest && { rest: resolveRest(scope, rest) }),
  };
}
