// What cannot work while a child has two runs at once.
import type { ProgramInput } from "./keys/child.ts";
import type { Scope } from "./resolve-common.ts";

const NETWORK_PROBES = ["tcp", "http", "grpc"] as const;

export function checkReplace(scope: Scope, input: ProgramInput): void {
  if (input.replace !== "start_first") return;
  const { ready, pid_file: pidFile, stop, stdin } = input;
  if (ready?.exit) scope.report("replace", "does not apply to a set-up step, which is done when it exits");
  if (stdin === "attach")
    scope.report("replace", "does not apply with `stdin: attach`, where each client gets one run");
  if (pidFile !== undefined && !pidFile.includes("HEARTWOOD_RUN"))
    scope.report(
      "pid_file",
      "would be shared by the old run and the new with `replace: start_first`; put ${HEARTWOOD_RUN} in it",
    );
  if (stop?.command !== undefined && !/HEARTWOOD_(RUN|PID)/.test(String(stop.command)))
    scope.report(
      ["stop", "command"],
      "could stop the new run in place of the old with `replace: start_first`; give it ${HEARTWOOD_RUN} or ${HEARTWOOD_PID}",
    );
  // resolve-listen.ts has the rules for a probe of a held socket.
  for (const kind of input.listen?.length ? [] : NETWORK_PROBES)
    if (ready?.[kind] !== undefined)
      scope.report(
        ["ready", kind],
        "would be answered by the old run with `replace: start_first`; add `listen`, or use `log`, `heartbeat` or `after`",
      );
}
