// The calls that change what runs.

import type {
  StartChildRequest,
  SupervisorService,
} from "../../../gen/heartwood/supervisor/v1/supervisor_pb.ts";
import { termsOf } from "../../../lib/access/tokens.ts";
import type { Context, Handlers } from "../../../lib/rpc/handlers.ts";
import { toMs } from "../../../lib/rpc/time.ts";
import type { Secrets } from "../config/secrets.ts";
import type { Waiting } from "../operations/changes.ts";
import { type ControlDeps, control, signalChildren, type Verb } from "../operations/control.ts";
import type { Outcome } from "../operations/core/outcome.ts";
import {
  addChild,
  type ReconfigureDeps,
  reload,
  removeChild,
  scaleChild,
} from "../operations/reconfigure.ts";
import { isBusy } from "../tree/gates.ts";
import { TOP, type Tree } from "../tree/model.ts";
import { isInScope } from "../tree/scope.ts";
import { attach } from "./attach.ts";
import { callerEnvironment } from "./caller-environment.ts";
import type { Row, Rows } from "./children.ts";
import { terminalHandlers } from "./terminals.ts";
import { changeOf, outcomeOf } from "./wire.ts";

function waitingOf({ caller, signal }: Context, noWait = false): Waiting {
  return { token: termsOf(caller).name, noWait, signal };
}

function areServicesStarting(tree: Tree): boolean {
  const system = tree.nodes.get("system");
  return system !== undefined && isBusy(tree, system);
}

/** `requireOpen` throws once a shutdown has begun. */
export function controlHandlers(
  deps: ControlDeps & ReconfigureDeps & { readonly rows: Rows; readonly secrets: Secrets },
  requireOpen: () => void,
) {
  const { driver, secrets } = deps;
  const rows = (paths: readonly string[]): Row[] =>
    deps.rows
      .make(deps.rows.listAt(paths.length === 1 ? (paths[0] ?? TOP) : TOP))
      .filter((row) => paths.some((path) => isInScope(row.path ?? "", path)));
  const toWire = (outcome: Outcome) => outcomeOf(driver.tree, outcome, secrets.mask);
  const open = (): typeof deps => {
    requireOpen();
    return deps;
  };
  const command = async (
    verb: Verb,
    { path, morePaths, noWait }: Omit<StartChildRequest, "$typeName">,
    context: Context,
    forMs: number | null = null,
  ) => {
    const { paths, outcome } = await control(
      open(),
      verb,
      [path, ...morePaths],
      waitingOf(context, noWait),
      forMs,
    );
    return { children: rows(paths), outcome: toWire(outcome) };
  };
  return {
    startChild: (request, context) => command("start", request, context),
    stopChild: (request, context) => command("stop", request, context, toMs(request.duration)),
    restartChild: (request, context) => command(request.rolling ? "roll" : "restart", request, context),
    async addChild({ path, definition = {}, requestId, noWait, environment }, context) {
      const child = { path, definition, requestId, environment: callerEnvironment(environment) };
      // A child that is added while the services start would start with the rest of the tree, unwatched by this call.
      if (!noWait) await driver.stepped.until(() => !areServicesStarting(driver.tree), context.signal);
      const outcome = await addChild(open(), child, waitingOf(context, noWait));
      return { children: rows([path]), outcome: toWire(outcome) };
    },
    removeChild: async ({ path }, context) => ({
      outcome: toWire(await removeChild(open(), path, waitingOf(context))),
    }),
    async scaleChild({ path: given, replicas, noWait }, context) {
      const { path, outcome } = await scaleChild(open(), given, replicas, waitingOf(context, noWait));
      return { children: rows([path]), outcome: toWire(outcome) };
    },
    signalChild: ({ path, signal }, { caller }) => ({
      paths: signalChildren(deps, path, signal, termsOf(caller).name),
    }),
    async reload({ dryRun, noWait }, context) {
      const { differences, outcome } = await reload(open(), dryRun, waitingOf(context, noWait));
      const begun = differences.filter(({ kind }) => !dryRun && (kind === "added" || kind === "restarted"));
      const children = rows(begun.map(({ path }) => path));
      return { changes: differences.map(changeOf), children, outcome: toWire(outcome) };
    },
    ...terminalHandlers(deps, (requests, { signal }) => attach(open(), requests, signal)),
  } satisfies Partial<Handlers<typeof SupervisorService>>;
}
