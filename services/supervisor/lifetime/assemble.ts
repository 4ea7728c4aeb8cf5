// Builds the supervisor's parts and joins them. Nothing here starts a process.
import { loadConfig } from "../../../lib/config/load.ts";
import { type Endpoints, SERVICE_NAMES } from "../../../lib/instance/endpoints.ts";
import { thisInstallation } from "../../../lib/instance/installation.ts";
import type { Mode } from "../../../lib/instance/launcher-link.ts";
import { reachVariables } from "../../../lib/instance/reach.ts";
import type { StateFolder } from "../../../lib/instance/state-folder.ts";
import type { ProcessHost } from "../../../lib/os/os.ts";
import { Service } from "../../../lib/service/service.ts";
import { connectCensus } from "../census/census.ts";
import { Catalog } from "../config/catalog.ts";
import { type Recipe, serviceRecipe } from "../config/recipes.ts";
import { afterShutdown, type Settings, withFile } from "../config/settings.ts";
import { Jobs } from "../jobs/jobs.ts";
import { Limiter } from "../limits/limiter.ts";
import { Logs } from "../logs/logs.ts";
import { OWN_PATH, type Parts, type ShutdownRequest } from "../parts.ts";
import { connectDecisions } from "../peers/decisions.ts";
import { Heartbeats } from "../peers/heartbeats.ts";
import { connectIncidents } from "../peers/incidents.ts";
import { sendSamples } from "../peers/samples.ts";
import { Pools } from "../pools/pools.ts";
import { Errands } from "../process/errand.ts";
import { Families } from "../process/family.ts";
import { LoginEnvironment } from "../process/login-env.ts";
import { completer, type RunRecord } from "../process/record.ts";
import { Runner } from "../process/runner.ts";
import { logTargetOf } from "../process/streams.ts";
import { UsageMeter } from "../process/usage.ts";
import { Driver } from "../state/driver.ts";
import { Journal } from "../state/journal.ts";
import { recordNotes } from "../state/recorder.ts";
import { Cell, Shelf, Store } from "../state/store.ts";
import type { TreeEvent } from "../tree/model.ts";
import { chooseEndpoints } from "./ports.ts";

/** What the instance remembers of itself across supervisors. */
export interface History {
  readonly restarts: number;
  /** A new number has the other services replaced. */
  readonly upgrades: number;
  readonly shutdown: ShutdownRequest | null;
}

export interface Assembly {
  readonly parts: Parts;
  readonly login: LoginEnvironment;
  readonly history: Cell<History>;
  /** Makes again the stops by hand that a fresh tree has forgotten. */
  readonly holds: readonly TreeEvent[];
  readonly portNotice: string | undefined;
}

function catalogFor(mode: Mode, store: Store, fresh: boolean): Catalog {
  const cell = new Cell<Settings | null>(store, "settings", null);
  const stored = cell.value;
  if (mode.kind === "up") {
    const { written, config } = loadConfig(mode.configFile);
    const kept = stored && fresh ? afterShutdown(stored, true) : stored;
    return new Catalog(cell, withFile(kept, mode.configFile, written), config);
  }
  if (stored) return new Catalog(cell, stored);
  if (mode.kind === "down") return new Catalog(cell, { file: "/", written: {}, added: [], scales: [] });
  throw new Error("no config has been stored, so there is nothing to resume");
}

async function endpointsFor(
  mode: Mode,
  folder: StateFolder,
  catalog: Catalog,
  alive: readonly string[],
): Promise<{ endpoints: Endpoints; notice?: string }> {
  const endpoints = folder.readInstance();
  if (mode.kind !== "up") {
    if (!endpoints) throw new Error(`${folder.path} has no instance.json`);
    return { endpoints };
  }
  const { api } = catalog.config;
  const last = endpoints && {
    endpoints,
    alive: SERVICE_NAMES.filter((name) => alive.includes(`system/${name}`)),
  };
  const chosen = mode.apart
    ? { endpoints: mode.apart }
    : await chooseEndpoints({ ...api, fixed: mode.port ?? api.port, last });
  folder.writeInstance({ ...chosen.endpoints, configFile: mode.configFile });
  return chosen;
}

export async function assemble(mode: Mode, folder: StateFolder, host: ProcessHost): Promise<Assembly> {
  const store = new Store(folder.database("supervisor"));
  const journal = new Journal(store);
  const driver = new Driver(store);
  const history = new Cell<History>(store, "history", { restarts: 0, upgrades: 0, shutdown: null });
  const records = new Shelf<RunRecord>(store, "run");
  const complete = completer(host);
  const alive = [...records.load().values()]
    .filter(({ bootId, folderId }) => folderId === folder.id && bootId === host.bootId)
    .flatMap((record) => complete(record) ?? [])
    .filter(({ main }) => host.isAlive(main))
    .map(({ recipe }) => recipe.path);

  // After a shutdown or a reboot, `up` starts afresh. While children still run, it carries on from where they are.
  const fresh =
    mode.kind === "up" &&
    (history.value.shutdown !== null || alive.every((path) => path.startsWith("system/")));
  const catalog = catalogFor(mode, store, fresh);
  const { endpoints, notice: portNotice } = await endpointsFor(mode, folder, catalog, alive);
  const held = fresh
    ? [...driver.tree.nodes.values()].filter(({ held, parent }) => held?.by === "hand" && parent !== null)
    : [];
  if (fresh) {
    driver.clear();
    history.set({ ...history.value, restarts: 0, shutdown: null });
  }

  const logs = new Logs();
  const because = "by the pool-manager: a task of its timed out or was cancelled, or it was not connected";
  const killRun = (id: number): void => runner.runs.get(id)?.run.kill(because);
  const pools = new Pools({ driver, store, catalog, killRun });
  const recipeOf = (path: string): Recipe | undefined => {
    const name = SERVICE_NAMES.find((known) => path === `system/${known}`);
    return name
      ? serviceRecipe(catalog.config, name, thisInstallation(), folder.path)
      : (catalog.recipe(path) ?? pools.recipe(path) ?? jobs.recipe(path));
  };
  const ownLog = logTargetOf(
    folder,
    serviceRecipe(catalog.config, "supervisor", thisInstallation(), folder.path),
  );
  const output = {
    write: (line: string) => logs.append(OWN_PATH, ownLog, Buffer.from(line).toString("latin1")),
  };
  const service = new Service({ name: "supervisor", folder, endpoints, output });

  const { clock } = driver;
  const families = new Families(host);
  const errands = new Errands(host, families);
  const login = new LoginEnvironment(host, errands, clock, (text) => journal.notice(text));
  const notice = (path: string, text: string): void => journal.notice(text, path);
  const isHeartbeatLate = (path: string): boolean => heartbeats.isLate(path);
  const limiter = new Limiter({ host, driver, catalog, journal, service, isHeartbeatLate });
  const runner: Runner = new Runner({
    host,
    reach: reachVariables(endpoints),
    login,
    instance: service,
    clock,
    families,
    errands,
    logs,
    notice,
    driver,
    store,
    records,
    recipeOf,
    limiter,
  });
  recordNotes({ driver, journal, runner, logs, metrics: service.metrics });
  connectDecisions(service, driver, catalog);
  const jobs: Jobs = new Jobs({ catalog, driver, journal, runner, service, store });
  const troubles = connectIncidents({ service, driver, catalog, journal, store, jobs, limiter });
  const heartbeats = new Heartbeats(service, driver, runner, recipeOf);
  connectCensus({ service, driver, catalog, runner, jobs, recipeOf });
  const usage = new UsageMeter(host, runner, clock);
  sendSamples(service, driver, usage);
  return {
    parts: {
      folder,
      host,
      store,
      journal,
      driver,
      catalog,
      logs,
      service,
      runner,
      usage,
      limiter,
      pools,
      jobs,
      heartbeats,
      troubles,
      recipeOf,
    },
    login,
    history,
    holds: held.map(({ spec }) => ({
      type: "stop",
      path: spec.path,
      what: "it was still stopped by hand when Heartwood came up",
    })),
    portNotice,
  };
}
