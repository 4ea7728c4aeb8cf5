// What the API says of the services that run apart, for which the tree has no node.

import type { MessageInitShape } from "@bufbuild/protobuf";
import {
  ChildKind,
  type ChildSchema,
  ChildState,
  Health,
  Role,
  type SupervisorService,
} from "../../../gen/heartwood/supervisor/v1/supervisor_pb.ts";
import { formatDuration } from "../../../lib/config/units.ts";
import { addressOf, type ServiceName } from "../../../lib/instance/endpoints.ts";
import type { Implementation } from "../../../lib/rpc/handlers.ts";
import { refusal } from "../../../lib/rpc/refusals.ts";
import type { Service } from "../../../lib/service/service.ts";
import { isWithin } from "../../../lib/tree-path.ts";
import { apartServices } from "../peers/apart.ts";
import { ROOT } from "../tree/model.ts";

type Row = MessageInitShape<typeof ChildSchema>;
type Supervisor = Implementation<typeof SupervisorService>;

function rowOf(service: Service, name: ServiceName): Row {
  const { isAnswering, problem, sinceMs } = service.peer(name).reachability;
  const row = { path: `system/${name}`, kind: ChildKind.PROCESS, role: Role.SERVICE, parent: "system" };
  const where = `runs apart, at ${addressOf(service.endpoints, name)}`;
  if (isAnswering) return { ...row, state: ChildState.RUNNING, health: Health.HEALTHY, detail: where };
  if (sinceMs === undefined) return { ...row, state: ChildState.WAITING, detail: `${where}; not yet asked` };
  const awayMs = Math.ceil((performance.now() - sinceMs) / 1000) * 1000;
  const detail = `away for ${formatDuration(awayMs)}: ${problem}`;
  return { ...row, state: ChildState.WAITING, health: Health.DEGRADED, detail };
}

/** Their rows in `status`. */
export function apartRows(service: Service, scope: string): Row[] {
  return apartServices(service)
    .filter((name) => scope !== ROOT && isWithin(`system/${name}`, scope))
    .map((name) => rowOf(service, name));
}

/** Answers the calls that name one of them, since the tree has nothing at such a path. */
export function withApartPaths(service: Service, { handlers, ...rest }: Supervisor): Supervisor {
  const rowAt = (path: string): Row | undefined => {
    const name = apartServices(service).find((known) => `system/${known}` === path.replace(/^\/|\/$/g, ""));
    return name && rowOf(service, name);
  };
  const refused =
    <Request extends { path: string }, Context, Result>(
      handler: (request: Request, context: Context) => Result,
    ) =>
    (request: Request, context: Context): Result => {
      if (rowAt(request.path))
        throw refusal(
          "RUNS_APART",
          `${request.path} runs apart, so its process and its log are with whatever started it`,
        );
      return handler(request, context);
    };
  return {
    ...rest,
    handlers: {
      ...handlers,
      listChildren(request, context) {
        const row = rowAt(request.path);
        return row ? { children: [row] } : handlers.listChildren(request, context);
      },
      async listProblems(request, context) {
        const path = rowAt(request.path)?.path;
        if (path === undefined) return handlers.listProblems(request, context);
        const { problems = [] } = await handlers.listProblems({ ...request, path: "system" }, context);
        return { problems: problems.filter((problem) => problem.path === path) };
      },
      explainChild(request, context) {
        const child = rowAt(request.path);
        if (!child) return handlers.explainChild(request, context);
        const verdict = child.state === ChildState.RUNNING ? "answers" : "does not answer";
        return { child, summary: `${child.path} ${verdict} (${child.detail}).` };
      },
      startChild: refused(handlers.startChild),
      stopChild: refused(handlers.stopChild),
      restartChild: refused(handlers.restartChild),
      signalChild: refused(handlers.signalChild),
      listLogLines: refused(handlers.listLogLines),
      readLogs: refused(handlers.readLogs),
    },
  };
}
