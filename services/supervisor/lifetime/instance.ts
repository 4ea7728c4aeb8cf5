import { sleep } from "../../../lib/async/wait.ts";
import { CLOCK_TICK_MS } from "../../../lib/clock.ts";
import { programsOf } from "../../../lib/config/types.ts";
import { messageOf } from "../../../lib/errors.ts";
import { type Installation, thisInstallation, VERSION } from "../../../lib/instance/installation.ts";
import type { FromSupervisor, Mode } from "../../../lib/instance/launcher-link.ts";
import { RpcError, Status } from "../../../lib/rpc/errors.ts";
import { watchFiles } from "../config/file-watch.ts";
import { plainGroup, plainProcess, planOf } from "../config/plan.ts";
import { digest, SYSTEM_SERVICES } from "../config/recipes.ts";
import { afterShutdown } from "../config/settings.ts";
import { openFolderToUsers } from "../operations/reconfigure.ts";
import { type Lifetime, OWN_PATH, type Parts, type ShutdownRequest } from "../parts.ts";
import { watchService } from "../peers/watchdog.ts";
import { supervisorImplementation } from "../rpc/handlers.ts";
import { isBusy } from "../tree/gates.ts";
import { childrenOf, nodeAt, type Plan, TOP } from "../tree/model.ts";
import { describeCause } from "../tree/wording.ts";
import type { Assembly } from "./assemble.ts";
import type { Launcher, LauncherNews } from "./launcher.ts";
import { sweepUnadopted } from "./leftovers.ts";
import { ownsFolder } from "./ownership.ts";
import { shutDown, shutdownTimeoutMs } from "./shutdown.ts";

/** `up` fails when one of our own services has been started this often and has never run. */
const SERVICE_ATTEMPTS = 3;
const TICKS_PER_SAMPLE = 10;

/** One supervisor, from taking over the state folder to its last word to the launcher. */
export class Instance implements Lifetime {
  started = false;
  readonly #assembly: Assembly;
  readonly #parts: Parts;
  readonly #launcher: Launcher;
  readonly #mode: Mode;
  readonly #hurry = new AbortController();
  #end = (_: FromSupervisor | Promise<FromSupervisor>): void => {};
  #ending = false;

  constructor(assembly: Assembly, launcher: Launcher, mode: Mode) {
    this.#assembly = assembly;
    this.#parts = assembly.parts;
    this.#launcher = launcher;
    this.#mode = mode;
  }

  get shuttingDown(): boolean {
    return this.#assembly.history.value.shutdown !== null;
  }

  get servicesReady(): boolean {
    return SYSTEM_SERVICES.every(
      (name) => this.#parts.driver.tree.nodes.get(`system/${name}`)?.phase.kind === "running",
    );
  }

  get restarts(): number {
    return this.#assembly.history.value.restarts;
  }

  get launcherPid(): number {
    return this.#launcher.pid;
  }

  /** Resolves to what the launcher must be told last. */
  async run(): Promise<FromSupervisor> {
    const { catalog, driver, folder, journal, runner, service, store } = this.#parts;
    const ended = new Promise<FromSupervisor>((resolve) => {
      this.#end = resolve;
    });
    const ticker = this.#startTicker();
    runner.adopt();
    const adopted = runner.runs.size;
    const swept = await sweepUnadopted(this.#parts);
    if (this.#mode.kind === "down") {
      this.#begin(adopted);
      this.shutdown({
        what: "`down` was asked for",
        keepHolds: false,
        exitCode: adopted + swept > 0 ? 0 : 3,
      });
    } else {
      await this.#listen();
      this.#begin(adopted);
      const { shutdown } = this.#assembly.history.value;
      if (shutdown) this.shutdown(shutdown);
      void watchFiles({ catalog, driver, journal, stateDir: folder.path }, service.signal);
      for (const name of SYSTEM_SERVICES) void watchService(service, driver, name);
      void this.#announceStart();
    }
    this.#launcher.listen((news) => this.#onNews(news));

    const last = await ended;
    await service.close();
    clearInterval(ticker);
    driver.stop();
    store.close();
    return last;
  }

  #onNews(news: LauncherNews): void {
    if (news.type === "replaced") this.#parts.journal.notice(news.text);
    else if (news.type === "lost")
      this.shutdown({ what: "the foreground `heartwood up` ended", keepHolds: true, exitCode: 0 });
    else {
      const signal = news.type === "shutdown" ? news.signal : "SIGINT";
      this.shutdown({ what: `Heartwood got ${signal}`, keepHolds: signal !== "SIGINT", exitCode: 0 });
      if (news.type === "kill") this.kill();
    }
  }

  shutdown(request: ShutdownRequest): number {
    if (!this.#ending) {
      this.#ending = true;
      const { history } = this.#assembly;
      history.set({ ...history.value, shutdown: request });
      this.#parts.journal.notice(`shutting down because ${request.what}`);
      this.#end(this.#finish(request));
    }
    return shutdownTimeoutMs(this.#parts.catalog.config);
  }

  kill(): void {
    if (!this.#hurry.signal.aborted) this.#parts.journal.notice("everything is being killed, as was asked");
    this.#hurry.abort();
  }

  upgrade(installation: Installation): void {
    if (this.#ending) throw new RpcError(Status.FAILED_PRECONDITION, "UPGRADING", "an upgrade is under way");
    const { history } = this.#assembly;
    history.commit({ ...history.value, upgrades: history.value.upgrades + 1 });
    this.#ending = true;
    this.#end({ type: "upgrade", installation });
  }

  async #finish({ what, keepHolds, exitCode }: ShutdownRequest): Promise<FromSupervisor> {
    const { catalog, driver, folder, pools } = this.#parts;
    folder.writeTrouble("Heartwood was killed before it had stopped everything; run `heartwood down` again");
    const survivors = await shutDown(this.#parts, what, this.#mode.kind !== "down", this.#hurry);
    catalog.leave(afterShutdown(catalog.settings, keepHolds));
    if (!keepHolds) {
      driver.stop();
      driver.forget();
      pools.forgetStops();
    }
    const trouble =
      survivors.length > 0 ? `these processes outlasted SIGKILL: ${survivors.join(", ")}` : undefined;
    folder.writeTrouble(trouble);
    if (trouble) return { type: "finished", exitCode: 1, message: trouble };
    return { type: "finished", exitCode, message: exitCode === 1 ? `shut down because ${what}` : "" };
  }

  /** A supervisor that resumes has children to look after, so it does not wait for a port that was taken meanwhile. */
  async #listen(): Promise<void> {
    const { service, journal } = this.#parts;
    const listen = (): Promise<void> => service.listen(supervisorImplementation(this.#parts, this));
    try {
      await listen();
    } catch (error) {
      if (this.#mode.kind === "up") throw error;
      journal.notice(`the supervisor cannot listen, and will keep trying: ${messageOf(error)}`);
      void (async () => {
        while (
          !service.signal.aborted &&
          !(await listen().then(
            () => true,
            () => false,
          ))
        )
          await sleep(CLOCK_TICK_MS);
      })();
    }
  }

  /** Takes the tree's first step. */
  #begin(adopted: number): void {
    const { catalog, driver, journal, pools, runner, service } = this.#parts;
    const { history, holds, login, portNotice } = this.#assembly;
    const mode = this.#mode;
    runner.refresh();
    if (mode.kind === "down") {
      driver.start([{ type: "recovered" }, { type: "shutdown", what: "`down` was asked for" }]);
      return;
    }
    const what = mode.kind === "up" ? "Heartwood came up" : "the supervisor was replaced";
    if (mode.kind === "resume") history.set({ ...history.value, restarts: this.restarts + 1 });
    const why = mode.kind === "up" ? "started because `up` was run" : `restarted because ${mode.because}`;
    journal.record({
      kind: "started",
      path: OWN_PATH,
      run: 0,
      message: adopted > 0 ? `${why}, and adopted ${adopted} running processes` : why,
    });
    if (portNotice) this.#launcher.tell({ type: "notice", text: portNotice });
    if (
      [...programsOf(catalog.config.root), ...catalog.config.pools].some(
        ({ loginEnv }) => loginEnv !== "none",
      )
    )
      void login.read();
    openFolderToUsers(this.#parts);
    pools.refresh();
    driver.observe({
      act: ({ effects }) => {
        for (const effect of effects) {
          if (effect.type !== "give_up") continue;
          const cause = describeCause({ kind: "failure", failure: effect.failure }, "the root supervisor");
          setImmediate(() => this.shutdown({ what: cause, keepHolds: true, exitCode: 1 }));
        }
      },
    });
    const definition = digest([
      thisInstallation(),
      VERSION,
      service.endpoints.bind,
      service.endpoints.basePort,
      history.value.upgrades,
    ]);
    const services = SYSTEM_SERVICES.map((name): Plan => {
      const path = `system/${name}`;
      return plainProcess(path, definition, {
        role: "system",
        readyTimeoutMs: this.#parts.recipeOf(path)?.program.ready.timeoutMs,
      });
    });
    const plan = plainGroup(TOP, "one_for_one", [
      plainGroup("system", "side_by_side", services),
      planOf(catalog.config),
      pools.plan,
    ]);
    driver.start([{ type: "recovered" }, { type: "configure", plan, what }, ...holds]);
    void pools.settle();
    this.#launcher.tell({ type: "listening" });
  }

  async #announceStart(): Promise<void> {
    const { driver, journal } = this.#parts;
    const services = () => childrenOf(driver.tree, nodeAt(driver.tree, "system"));
    const before = new Map(services().map(({ spec, starts }) => [spec.path, starts]));
    const broken = () =>
      services().find(
        ({ spec, starts, phase }) =>
          phase.kind === "backoff" && starts - (before.get(spec.path) ?? 0) >= SERVICE_ATTEMPTS - 1,
      );
    const isStarted = (): boolean => this.servicesReady && !isBusy(driver.tree, nodeAt(driver.tree, TOP));
    await driver.stepped.until(
      () => this.#ending || isStarted() || (this.#mode.kind === "up" && broken() !== undefined),
    );
    if (this.#ending) return;
    const path = broken()?.spec.path;
    if (path === undefined) {
      this.started = true;
      this.#launcher.tell({ type: "started" });
      return;
    }
    const failure = journal.about(path, null, 10).find(({ kind }) => kind === "failed");
    this.shutdown({
      what: [`${path} ${failure?.message}`, ...(failure?.lastLines ?? [])].join("\n  "),
      keepHolds: true,
      exitCode: 1,
    });
  }

  #startTicker(): NodeJS.Timeout {
    const { driver, folder, logs, store, usage } = this.#parts;
    let ticks = 0;
    return setInterval(() => {
      driver.clock.nowMs();
      this.#launcher.tell({ type: "alive" });
      logs.tidy((path) => driver.tree.nodes.has(path));
      if (++ticks % TICKS_PER_SAMPLE === 0) {
        usage.sample();
        driver.saveCounters();
      }
      store.flush();
      // With its lock file gone, nothing could reach this instance or keep a second one from starting.
      if (driver.tree.nodes.size > 0 && !ownsFolder(folder)) {
        this.shutdown({ what: "its state folder was removed", keepHolds: false, exitCode: 1 });
      }
    }, CLOCK_TICK_MS);
  }
}
