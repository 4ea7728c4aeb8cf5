import { byToken } from "../../../lib/access/tokens.ts";
import type { IsDue } from "../../../lib/async/ticks.ts";
import { childController, deferred } from "../../../lib/async/wait.ts";
import { keepOpen } from "../../../lib/client/retry.ts";
import { shutdownTimeoutMs } from "../../../lib/config/shutdown-timeout.ts";
import { messageOf } from "../../../lib/errors.ts";
import { KEPT_ALIVE_VARIABLE } from "../../../lib/instance/init-system.ts";
import type { Installation } from "../../../lib/instance/installation.ts";
import { ALIVE_MS, type FromSupervisor, type Mode } from "../../../lib/instance/launcher-protocol.ts";
import { refusal } from "../../../lib/rpc/refusals.ts";
import type { Service } from "../../../lib/service/service.ts";
import type { Changes } from "../operations/changes.ts";
import { NOTHING_WRONG, type Outcome } from "../operations/core/outcome.ts";
import type { Lifetime, ShutdownRequest } from "../rpc/instance.ts";
import type { Driver } from "../state/driver.ts";
import type { Journal } from "../state/journal.ts";
import { type Failure, ROOT } from "../tree/model.ts";
import { describeCause } from "../tree/wording.ts";
import { areServicesReady, CAME_UP, untilStarted } from "./begin.ts";
import type { Launcher, LauncherNews } from "./launcher.ts";
import type { Restored } from "./restore.ts";
import { keepTicking } from "./ticking.ts";

const IS_KEPT_ALIVE = process.env[KEPT_ALIVE_VARIABLE] === "1";

type Supervising = Exclude<Mode, { kind: "down" }>;

/** The work of each stage of a supervisor's life. */
export interface Stages {
  /** Adopts or kills what the last supervisor left. Resolves to whether there was anything. */
  recover(): Promise<boolean>;
  listen(): Promise<void>;
  /** Takes the tree's first step, and starts the background tasks that watch the tree. */
  begin(mode: Supervising): void;
  /** Called every second, or every fifth while it is idle. Returns a reason if the instance has to shut down. */
  tick(isSupervising: boolean, isDue: IsDue): string | undefined;
  /** Whether no part has work for the next tick, or is timing anything by the steady clock. */
  isIdle(): boolean;
  handOver(): Promise<void>;
  /** Resolves to what is wrong if a process is left. */
  shutDown(request: ShutdownRequest, hurry: AbortController): Promise<string | undefined>;
  close(isAllGone: boolean): void;
}

interface InstanceDeps extends Pick<Restored, "history" | "applied" | "portNotice"> {
  readonly mode: Mode;
  readonly launcher: Launcher;
  readonly service: Service;
  readonly driver: Driver;
  readonly journal: Journal;
  readonly changes: Changes;
  readonly stages: Stages;
}

/** One supervisor, from taking over the state folder to its last message to the launcher. */
export class Instance implements Lifetime {
  started = false;
  readonly #deps: InstanceDeps;
  readonly #killNow = new AbortController();
  /** Resolves to the last message for the launcher. */
  readonly #end = deferred<FromSupervisor>();
  #stage: "starting" | "supervising" | "ending" | "all_gone" = "starting";
  #startOutcome = Promise.resolve(NOTHING_WRONG);

  constructor(deps: InstanceDeps) {
    this.#deps = deps;
  }

  get shuttingDown(): boolean {
    return this.#deps.history.value.shutdown !== null;
  }

  get servicesReady(): boolean {
    return areServicesReady(this.#deps.driver.tree);
  }

  get launcherPid(): number {
    return this.#deps.launcher.pid;
  }

  get #isEnding(): boolean {
    return this.#stage === "ending" || this.#stage === "all_gone";
  }

  untilStarted(): Promise<Outcome> {
    return this.#startOutcome;
  }

  /** Resolves to what the launcher must be told last. */
  async run(): Promise<FromSupervisor> {
    const { driver, launcher, mode, service, stages } = this.#deps;
    const stopTicking = keepTicking(
      driver.clock,
      (isDue) => this.#tick(isDue),
      () => this.#stage === "supervising" && stages.isIdle(),
    );
    const hasFound = await stages.recover();
    if (mode.kind === "down") {
      const what = "`down` was asked for";
      driver.start([{ type: "recovered" }, { type: "shutdown", what }]);
      this.shutdown({ what, keepHolds: mode.keepHolds ?? false, exitCode: hasFound ? 0 : 3 });
    } else {
      await this.#listen();
      this.#supervise(mode);
    }
    launcher.listen((news) => this.#onNews(news));

    const last = await this.#end.promise;
    await service.close();
    stopTicking();
    driver.stop();
    stages.close(this.#stage === "all_gone");
    return last;
  }

  /** Shuts down, because the root supervisor has given up. */
  giveUp(failure: Failure): void {
    const what = describeCause({ kind: "failure", failure }, "the root supervisor");
    setImmediate(() => this.shutdown({ what, keepHolds: true, exitCode: 1 }));
  }

  #onNews(news: LauncherNews): void {
    if (news.type === "replaced") this.#deps.journal.notice(news.text);
    else if (news.type === "lost" && IS_KEPT_ALIVE) this.#leaveForAdoption();
    else if (news.type === "lost")
      this.shutdown({ what: "the foreground `heartwood up` ended", keepHolds: true, exitCode: 0 });
    else {
      const signal = news.type === "shutdown" ? news.signal : "SIGINT";
      this.shutdown({ what: `Heartwood got ${signal}`, keepHolds: signal !== "SIGINT", exitCode: 0 });
      if (news.type === "kill") this.kill();
    }
  }

  /** Exits and leaves the children running. The init system is about to run `up` again, which adopts them. */
  #leaveForAdoption(): void {
    if (this.#isEnding) return;
    this.#stage = "ending";
    this.#deps.journal.notice(
      "the foreground `heartwood up` ended, and the children are left for the next to adopt",
    );
    this.#end.resolve(
      this.#deps.stages.handOver().then(() => ({ type: "finished", exitCode: 1, message: "" })),
    );
  }

  shutdown(request: ShutdownRequest): number {
    const { history } = this.#deps;
    // During an upgrade the request is only stored, and the next supervisor carries it out.
    if (!this.shuttingDown) history.set({ ...history.value, shutdown: request });
    if (!this.#isEnding) {
      this.#stage = "ending";
      this.#deps.journal.notice(`shutting down because ${request.what}`, "", { token: request.token });
      this.#end.resolve(this.#finish(request));
    }
    return shutdownTimeoutMs(this.#deps.applied.config);
  }

  kill(): void {
    if (!this.#killNow.signal.aborted) this.#deps.journal.notice("everything is being killed, as was asked");
    this.#killNow.abort();
  }

  upgrade(installation: Installation, token?: string): void {
    if (this.#isEnding) throw refusal("UPGRADING", "an upgrade is under way");
    const { history } = this.#deps;
    history.commit({ ...history.value, upgrades: history.value.upgrades + 1, upgrading: true });
    if (token) this.#deps.journal.notice(`\`upgrade\` was asked for${byToken(token)}`, "", { token });
    this.#stage = "ending";
    this.#end.resolve(this.#deps.stages.handOver().then(() => ({ type: "upgrade", installation })));
  }

  async #finish(request: ShutdownRequest): Promise<FromSupervisor> {
    const { what, exitCode } = request;
    const trouble = await this.#deps.stages.shutDown(request, this.#killNow);
    if (trouble) return { type: "finished", exitCode: 1, message: trouble };
    this.#stage = "all_gone";
    return { type: "finished", exitCode, message: exitCode === 1 ? `shut down because ${what}` : "" };
  }

  /**
   * If the port is taken, `up` fails. A supervisor that replaces another has children to look after, so it carries on
   * and keeps trying in the background.
   */
  async #listen(): Promise<void> {
    const { journal, mode, service, stages } = this.#deps;
    try {
      await stages.listen();
    } catch (error) {
      if (mode.kind === "up") throw error;
      journal.notice(`the supervisor cannot listen, and will keep trying: ${messageOf(error)}`);
      const listening = childController(service.signal);
      void keepOpen(listening.signal, () => stages.listen().then(() => listening.abort()));
    }
  }

  #supervise(mode: Supervising): void {
    const { applied, changes, driver, history, journal, launcher, portNotice, service, stages } = this.#deps;
    if (!this.#isEnding) this.#stage = "supervising";
    const watch = changes.watch(CAME_UP);
    watch.includeAdopted();
    stages.begin(mode);
    if (portNotice) launcher.tell({ type: "notice", text: portNotice });
    launcher.tell({ type: "listening" });
    if (history.value.shutdown) this.shutdown(history.value.shutdown);
    this.#startOutcome = untilStarted(driver, journal, mode.kind === "up").then((problem) => {
      if (problem !== undefined) this.shutdown({ what: problem, keepHolds: true, exitCode: 1 });
      this.started = !this.#isEnding;
      if (this.started) launcher.tell({ type: "started" });
      return watch.outcome(
        { paths: [ROOT], pools: applied.config.pools, includesEarlier: true },
        service.signal,
      );
    });
    // Nobody may ever ask for it, so its failure must not go unhandled.
    this.#startOutcome.catch(() => {}).finally(() => changes.forget(watch));
  }

  #tick(isDue: IsDue): void {
    const { driver, launcher, stages } = this.#deps;
    const isSupervising = this.#stage === "supervising";
    if (isDue(ALIVE_MS) || !isSupervising) launcher.tell({ type: "alive" });
    const what = stages.tick(isSupervising, isDue);
    if (what && driver.tree.nodes.size > 0) this.shutdown({ what, keepHolds: false, exitCode: 1 });
  }
}
