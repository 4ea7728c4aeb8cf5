// The calls that read the tree, its problems and its events.

import type { SupervisorService } from "../../../gen/heartwood/supervisor/v1/supervisor_pb.ts";
import type { Handlers } from "../../../lib/rpc/handlers.ts";
import { pageOf } from "../../../lib/rpc/paging.ts";
import type { Service } from "../../../lib/service/service.ts";
import type { AppliedConfig } from "../config/applied-config.ts";
import { existingPath } from "../operations/paths.ts";
import { readMutes, readOpenIncidents } from "../problems/readings.ts";
import type { Ledger } from "../spend/ledger.ts";
import { isInScope } from "../tree/scope.ts";
import { eventsHandler } from "./events.ts";
import { type ExplainDeps, explain } from "./explain.ts";
import { markerOf, problemPage } from "./problems.ts";
import { coveringSpend } from "./spend.ts";
import { type SyncDeps, syncHandler } from "./sync.ts";

export function statusHandlers(
  deps: ExplainDeps &
    SyncDeps & { readonly applied: AppliedConfig; readonly service: Service; readonly ledger: Ledger },
) {
  const { applied, driver, facts, rows } = deps;
  return {
    syncChildren: syncHandler(deps),
    async listChildren(request) {
      const path = existingPath(driver.tree, request.path);
      const isFirstPage = request.pageToken === "";
      const [problems, mutes] = request.withProblems
        ? await Promise.all([deps.problems.forPage(isFirstPage), isFirstPage ? readMutes(deps, path) : []])
        : [[], []];
      if (isFirstPage && !request.noMeasure) deps.usage.sample(undefined, (each) => isInScope(each, path));
      const { items, nextPageToken } = pageOf(rows.listAt(path, { only: request.onlyPaths }), request);
      return {
        children: rows.make(items).map(markerOf(problems)),
        nextPageToken,
        warnings: [...facts.storageProblems(), ...applied.dormant.values()],
        problems: isFirstPage ? problemPage(rows, problems, path).problems : [],
        mutes,
      };
    },
    async listProblems(request) {
      const problems = await deps.problems.find();
      // A removed pool, or an added child that cannot run, has problems and no place in the tree.
      const isListed = problems.some(({ path }) => path === request.path);
      const scope = isListed ? request.path : existingPath(driver.tree, request.path);
      return problemPage(rows, problems, scope, request);
    },
    async explainChild({ path, run }) {
      const [problems, incidents, mutes] =
        run === 0
          ? await Promise.all([deps.problems.find(), readOpenIncidents(deps, path), readMutes(deps, path)])
          : [[], [], []];
      const { child = {}, ...rest } = explain(deps, path, run);
      const scope = existingPath(driver.tree, path);
      return {
        ...rest,
        child: markerOf(problems)(child),
        problems: problemPage(rows, problems, scope).problems,
        spend: run === 0 ? coveringSpend(deps.ledger, scope) : [],
        incidents,
        mutes,
      };
    },
    watchEvents: eventsHandler(deps),
  } satisfies Partial<Handlers<typeof SupervisorService>>;
}
