// Builds the supervisor's parts from the lowest layer up, and gives each the ones that it uses. Nothing is started here.

import { SupervisorService } from "../../../gen/heartwood/supervisor/v1/supervisor_pb.ts";
import { SLOW_TICK_MS } from "../../../lib/async/ticks.ts";
import { turnOnCompilers } from "../../../lib/instance/compilers.ts";
import { SERVICE_NAMES, type ServiceName } from "../../../lib/instance/endpoints.ts";
import type { FolderRestorer } from "../../../lib/instance/folder-restorer.ts";
import { thisInstallation } from "../../../lib/instance/installation.ts";
import type { Mode } from "../../../lib/instance/launcher-protocol.ts";
import { cpuMs, settleHeap } from "../../../lib/instance/settle.ts";
import type { StateFolder } from "../../../lib/instance/state-folder.ts";
import type { DescriptorQueue, OperatingSystem, ProcessHost } from "../../../lib/os/os.ts";
import type { Handlers } from "../../../lib/rpc/handlers.ts";
import { refusal } from "../../../lib/rpc/refusals.ts";
import { Service } from "../../../lib/service/service.ts";
import { watchFiles } from "../config/file-watch.ts";
import { KeptRecipes } from "../config/kept-recipes.ts";
import { openFolderToUsers } from "../config/other-users.ts";
import { type Recipe, SYSTEM_SERVICES, serviceRecipe } from "../config/recipes.ts";
import { Secrets } from "../config/secrets.ts";
import { Jobs } from "../jobs/jobs.ts";
import { Limiter } from "../limits/limiter.ts";
import { Logs } from "../logs/logs.ts";
import { measureLogs } from "../logs/metrics.ts";
import { Changes } from "../operations/changes.ts";
import { Checks } from "../operations/checks.ts";
import { SelfRequests } from "../operations/self.ts";
import { watchApart } from "../peers/apart.ts";
import { connectCensus } from "../peers/census.ts";
import { connectDecisions } from "../peers/decisions.ts";
import { Heartbeats } from "../peers/heartbeats.ts";
import { TroubleReporter } from "../peers/incidents.ts";
import { sendUsage } from "../peers/usage.ts";
import { watchService } from "../peers/watchdog.ts";
import { Pools } from "../pools/pools.ts";
import { LocalFacts } from "../problems/facts.ts";
import { LastingTroubles } from "../problems/lasting.ts";
import { Problems } from "../problems/problems.ts";
import { askForPools, type PoolsReading } from "../problems/readings.ts";
import { followSpending } from "../problems/spend.ts";
import { Troubles } from "../problems/troubles.ts";
import { ACCESS } from "../rpc/access.ts";
import { withApartPaths } from "../rpc/apart.ts";
import { Rows } from "../rpc/children.ts";
import { controlHandlers } from "../rpc/control.ts";
import { instanceHandlers, type Lifetime } from "../rpc/instance.ts";
import { jobHandlers } from "../rpc/jobs.ts";
import { logHandlers } from "../rpc/logs.ts";
import { recordLostCommands } from "../rpc/lost-commands.ts";
import { selfHandlers } from "../rpc/self.ts";
import { spendHandlers } from "../rpc/spend.ts";
import { statusHandlers } from "../rpc/status.ts";
import { tokenHandlers } from "../rpc/tokens.ts";
import { DescriptorStore } from "../runs/descriptor-store.ts";
import { measureProgress } from "../runs/guardrails/metrics.ts";
import { Runner, type RunnerDeps } from "../runs/runner.ts";
import { measureSockets } from "../runs/sockets/metrics.ts";
import { logTargetOf } from "../runs/streams.ts";
import { measureTerminals } from "../runs/terminal/metrics.ts";
import { USAGE_ROUND_MS, UsageMeter } from "../runs/usage.ts";
import { Enforcer } from "../spend/enforcer.ts";
import { Ledger } from "../spend/ledger.ts";
import { measureSpend } from "../spend/metrics.ts";
import { Driver } from "../state/driver.ts";
import { Journal } from "../state/journal.ts";
import { measureTree } from "../state/metrics.ts";
import { Store } from "../state/store.ts";
import { Followers } from "../tokens/followers.ts";
import { TokenStore } from "../tokens/store.ts";
import { Tokens } from "../tokens/tokens.ts";
import { SUPERVISOR_PATH } from "../tree/scope.ts";
import { begin } from "./begin.ts";
import { busyMeter } from "./busy.ts";
import { Instance, type Stages } from "./instance.ts";
import type { Launcher } from "./launcher.ts";
import { stepHandlerOf } from "./loop.ts";
import { pruneLogs } from "./prune-logs.ts";
import { restore } from "./restore.ts";
import { shutDown } from "./shutdown.ts";
import { StateKeeper } from "./state-keeper.ts";
import { shrinkYoungHeap } from "./young-heap.ts";

/** Each step stores the clock too. */
const SAVE_CLOCK_MS = { usual: 10_000, calm: 30_000 } as const;
const SHRINK_HEAP_MS = 10_000;
/** The start of a larger tree repays the optimising compiler. */
const LARGE_TREE_NODES = 250;

interface Surroundings extends Pick<RunnerDeps, "families" | "commands" | "login"> {
  readonly folder: StateFolder;
  readonly os: OperatingSystem;
  readonly host: ProcessHost;
  readonly restorer: FolderRestorer;
  readonly launcher: Launcher;
  readonly queue: DescriptorQueue | undefined;
}

export async function assemble(
  mode: Mode,
  { folder, os, host, restorer, launcher, queue, families, commands, login }: Surroundings,
): Promise<Instance> {
  // State.
  const store = new Store(folder.database("supervisor"));
  const journal = new Journal(store);
  const driver = new Driver(store);
  const restored = await restore(mode, { folder, host, store, driver });
  const { applied, endpoints, fresh, history, portNotice, records, serviceSockets } = restored;
  const secrets = new Secrets(applied, store);
  const keptRecipes = new KeptRecipes(store);
  const recipeOfService = (name: ServiceName): Recipe =>
    serviceRecipe(applied.config, name, thisInstallation(), folder.path);
  const recipeOf = (path: string): Recipe | undefined => {
    const name = SERVICE_NAMES.find((known) => path === `system/${known}`);
    if (name) return recipeOfService(name);
    return keptRecipes.get(path) ?? applied.recipe(path) ?? pools.recipe(path) ?? jobs.recipe(path);
  };
  const logs = new Logs((files) => host.canKeepOpen(files));
  const ownLog = logTargetOf(folder, recipeOfService("supervisor"));
  const write = (line: string) => logs.append(SUPERVISOR_PATH, ownLog, Buffer.from(line).toString("latin1"));
  const tokenStore = new TokenStore(folder);
  tokenStore.onSecretWritten = () => {
    restorer.remember();
    launcher.tell({ type: "secret_replaced" });
  };
  const { secret, seed } = tokenStore.state;
  const service = new Service({
    name: "supervisor",
    folder,
    endpoints,
    secret,
    seed,
    listeners: serviceSockets.own,
    output: { write },
  });
  const tokens = new Tokens({ service, driver, journal, store, tokenStore });
  const followers = new Followers({ driver, journal, tokens, stateDir: folder.path });
  const countRestart = measureTree(service.metrics, driver, (view) => pools.shownStateOf(view));
  measureLogs(service.metrics, logs);

  // Execution.
  const limiter: Limiter = new Limiter({
    ...{ host, driver, applied, journal, service },
    isHeartbeatLate: (path) => heartbeats.isLate(path),
    onBreach: (report) => troubles.onBreach(report),
  });
  const descriptors = new DescriptorStore(queue);
  const runner = new Runner({
    ...{ host, families, commands, login },
    descriptors,
    serviceSockets,
    instance: { folder, endpoints, seed, tokenOf: tokens.ofRun },
    driver,
    store,
    journal,
    logs,
    secrets,
    metrics: service.metrics,
    limits: limiter,
    records,
    recipeOf,
  });
  measureSockets(service.metrics, driver, runner.sockets);
  measureTerminals(service.metrics, runner.terminals);
  measureProgress(service.metrics, runner);
  const usage = new UsageMeter(host, runner, driver.clock);
  const pools: Pools = new Pools({ driver, store, applied, secrets, runner });
  const jobs: Jobs = new Jobs({ applied, driver, journal, runner, service, store });
  const ledger = new Ledger({ applied, driver, journal, store, bootId: host.bootId });
  const enforcer = new Enforcer({ applied, driver, jobs, ledger });
  measureSpend(service.metrics, ledger);
  let hasNewConfig = false;
  const refresh = (): void => {
    hasNewConfig = true;
    openFolderToUsers(applied.config, folder.path);
    // These two first, since the recipes of workers and of jobs' runs come from them.
    pools.refresh();
    jobs.refresh();
    runner.refresh();
    limiter.refresh();
    ledger.refresh();
  };

  // Reporting.
  const troubles = new Troubles({ driver, journal, store });
  const heartbeats = new Heartbeats(service, driver, runner, secrets, recipeOf);
  const facts = new LocalFacts({
    driver,
    runner,
    heartbeats,
    limiter,
    troubles,
    store,
    logs,
    stateDir: folder.path,
  });
  const isShuttingDown = (): boolean => history.value.shutdown !== null;
  const problems = new Problems({
    service,
    driver,
    applied,
    jobs,
    facts,
    ledger,
    followers,
    mask: secrets.mask,
    isShuttingDown,
  });
  ledger.onChange = (by) => {
    followSpending(troubles, ledger.findings(), by);
    enforcer.enforce(by);
  };
  const lasting = new LastingTroubles({
    service,
    driver,
    applied,
    journal,
    runner,
    facts,
    troubles,
    followers,
  });
  const reporter = new TroubleReporter({ service, driver, applied, troubles, jobs, runner, secrets });
  const decisions = connectDecisions(service, driver, applied);
  const sweptAtMs = connectCensus({ service, driver, applied, runner, jobs, facts, recipeOf });
  const flushUsage = sendUsage(service, driver, usage);

  // The API.
  const readPools = (): Promise<PoolsReading> => askForPools({ service, driver });
  const changes = new Changes({ driver, journal, runner, pools, readPools }, secrets.mask);
  const checks = new Checks({ driver, applied, runner, logs, folder, mask: secrets.mask });
  const selfRequests = new SelfRequests({ driver, runner, journal, store, checks, mask: secrets.mask });
  const restarts = (): number => history.value.restarts;
  const rows = new Rows({
    service,
    driver,
    applied,
    runner,
    usage,
    pools,
    jobs,
    facts,
    ledger,
    restarts,
    mask: secrets.mask,
  });
  const requireOpen = (): void => {
    if (isShuttingDown()) throw refusal("SHUTTING_DOWN", "Heartwood is shutting down");
  };
  const handlersOf = (lifetime: Lifetime): Handlers<typeof SupervisorService> => ({
    ...statusHandlers({
      service,
      driver,
      applied,
      journal,
      secrets,
      runner,
      usage,
      jobs,
      facts,
      problems,
      rows,
      ledger,
    }),
    ...controlHandlers(
      {
        ledger,
        enforcer,
        driver,
        applied,
        journal,
        store,
        secrets,
        runner,
        pools,
        jobs,
        changes,
        checks,
        rows,
        readPools,
        refresh,
      },
      requireOpen,
    ),
    ...selfHandlers(selfRequests, requireOpen),
    ...jobHandlers({ service, driver, applied, store, secrets, runner, jobs, tokens }, requireOpen),
    ...spendHandlers({ driver, journal, store, ledger }),
    ...tokenHandlers({ service, applied, tokens, tokenStore, followers }),
    ...logHandlers({ driver, folder, logs, secrets, pools, jobs, recipeOf }),
    ...instanceHandlers({ service, host, driver, applied, store, secrets, limiter, lifetime }, requireOpen),
    recordLostCommands: (request) => recordLostCommands({ journal, store }, request),
    manageWorkers: (requests, { signal }) => pools.manage(requests, signal),
  });

  // Its lifetime.
  const keeper = new StateKeeper({ folder, service, driver, applied, journal, store, restorer, os });
  const isBusy = busyMeter();
  const tickedParts = [keeper, store, logs, usage, limiter, ledger, runner.notifications];
  const stages: Stages = {
    async recover() {
      if (mode.kind !== "down") keeper.begin();
      const hasFound = await runner.recover();
      limiter.tidy();
      if (mode.kind === "down") limiter.refresh();
      return hasFound;
    },
    listen() {
      // An export may arrive before the first step, and would be dropped if no limit named its sums.
      ledger.refresh();
      const implementation = { service: SupervisorService, access: ACCESS, handlers: handlersOf(instance) };
      return service.listen(withApartPaths(service, implementation));
    },
    begin(how) {
      // Most of the code that has run so far never runs again, and the code that starts a child does.
      turnOnCompilers(["sparkplug"]);
      refresh();
      begin(
        {
          enforcer,
          history,
          applied,
          fresh,
          serviceSockets,
          service,
          driver,
          journal,
          runner,
          pools,
          jobs,
          troubles,
          recipeOf,
        },
        how,
      );
      host.expectRuns?.(driver.tree.nodes.size);
      if (driver.tree.nodes.size > LARGE_TREE_NODES) turnOnCompilers();
      // The tree had none of the rests that were kept from before a shutdown until now, and some may be over.
      ledger.onChange("time");
      lasting.tick();
      void settleHeap().then(() => os.trimMemory?.());
      watchApart(service, journal);
      void troubles.watch(service.signal);
      void watchFiles({ applied, driver, journal, stateDir: folder.path }, service.signal);
      for (const name of SYSTEM_SERVICES)
        void watchService(
          service,
          driver,
          name,
          name === "heartbeat-collector" ? sweptAtMs : () => followers.heardAtMs.get(name),
        );
    },
    tick(isSupervising, isDue) {
      const reasonToEnd = keeper.tick();
      if (tokenStore.isInUse && keeper.ownsFolder) tokens.tick();
      logs.tidy((path) => driver.tree.nodes.has(path));
      if (isSupervising && hasNewConfig && keeper.ownsFolder) {
        hasNewConfig = false;
        pruneLogs({ folder, driver, applied, pools, jobs, recipeOf });
      }
      runner.spawns.tick();
      runner.notifications.repair();
      usage.tick(isDue(USAGE_ROUND_MS));
      if (isDue(lasting.isCalm && !driver.isTiming ? SAVE_CLOCK_MS.calm : SAVE_CLOCK_MS.usual))
        driver.saveCounters();
      if (isDue(SHRINK_HEAP_MS)) shrinkYoungHeap();
      if (isSupervising) driver.checkRests();
      if (isSupervising) enforcer.tick();
      store.flush();
      if (isDue(SLOW_TICK_MS) || !lasting.isCalm) {
        if (isBusy(performance.now(), cpuMs())) turnOnCompilers();
        if (isSupervising) lasting.tick();
      }
      return reasonToEnd;
    },
    isIdle: () => !hasNewConfig && lasting.isCalm && tickedParts.every((part) => part.isIdle),
    // The login shell would not outlast this supervisor.
    handOver: () => runner.login.untilIdle(),
    shutDown: (request, hurry) =>
      shutDown(
        { service, host, driver, applied, journal, runner, pools, jobs, reporter, keeper, flushUsage },
        request,
        mode.kind !== "down",
        hurry,
      ),
    close(isAllGone) {
      if (isAllGone) keeper.finish();
      store.close();
    },
  };
  const instance: Instance = new Instance({
    mode,
    launcher,
    history,
    applied,
    portNotice,
    service,
    driver,
    journal,
    changes,
    stages,
  });
  driver.handler = stepHandlerOf({
    keptRecipes,
    runner,
    journal,
    countRestart,
    selfRequests,
    jobs,
    troubles,
    changes,
    pools,
    followers,
    limiter,
    decisions,
    heartbeats,
    onGiveUp: (failure) => instance.giveUp(failure),
  });
  return instance;
}
