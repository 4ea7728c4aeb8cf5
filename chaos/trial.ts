import { setMaxListeners } from "node:events";
import { ChildKind, ChildState, Role } from "../gen/heartwood/supervisor/v1/supervisor_pb.ts";
import { childController, sleep } from "../lib/async/wait.ts";
import { messageOf } from "../lib/errors.ts";
import { connect, type Heartwood } from "../sdk/connect.ts";
import { Random } from "../test/simulation/random.ts";
import { CheckPoller } from "./check-poller.ts";
import { unsettled } from "./checks/convergence.ts";
import type { Side, Violation } from "./checks/evidence.ts";
import { orphans } from "./checks/processes.ts";
import { missedHooks } from "./checks/runs.ts";
import { FaultInjector } from "./fault-injector.ts";
import { type Equipment, featuresOf } from "./features/all.ts";
import { contextOf, type Parts } from "./features/context.ts";
import { LastingFaults } from "./lasting.ts";
import { Observer } from "./observer.ts";
import { drawFault } from "./plan.ts";
import { USAGE_HEADING, usageRow } from "./resource-usage.ts";
import type { Sandbox } from "./sandbox.ts";
import {
  BRITTLE,
  BYSTANDER,
  IN_REDIS,
  LAUNCHER,
  ONCE,
  POOLS,
  programPaths,
  SERVICE_PATHS,
  SPENDER,
} from "./scenario.ts";
import { Traffic } from "./traffic.ts";

const JUDGE_MS = 1000;
/** Waits are counted in rounds, which a busy machine makes longer. */
const ROUND_MS = 500;
const CONVERGENCE_ROUNDS = 360;
/** No round of a feature begins in the last part of a run, so that most have ended when the faults do. */
const LAST_CALL = { share: 0.25, mostSeconds: 15 };
const EXIT_ROUNDS = 60;
const USAGE_ROWS = 30;
const MIN_USAGE_INTERVAL_MS = 10_000;

const SIDES: Readonly<Partial<Record<Role, Side>>> = {
  [Role.SERVICE]: "heartwood",
  [Role.SUPERVISOR_SERVICE]: "heartwood",
  [Role.JOB_RUN]: "job",
};

export interface TrialOptions {
  readonly seconds: number;
  readonly seed: number;
  /** Whether Heartwood's own processes are left alone, so that they grow old enough to show a leak. */
  readonly spareServices: boolean;
}

/** One chaos run against an instance that is up: faults, then calm, then `down`. The first violation ends it. */
export class Trial {
  readonly violations: Violation[] = [];
  readonly observer: Observer;
  readonly #sandbox: Sandbox;
  readonly #options: TrialOptions;
  readonly #api: Heartwood;
  readonly #injector: FaultInjector;
  readonly #poller: CheckPoller;
  readonly #lasting: LastingFaults;
  readonly #traffic: readonly Traffic[];
  readonly #over = new AbortController();
  readonly #calm = childController(this.#over.signal);
  readonly #lastCall = childController(this.#calm.signal);
  readonly #parts: Parts;
  readonly #equipment: Equipment;
  /** What the features are waiting for, how many of them have yet to end, and what they have counted. */
  readonly #awaited = new Set<string>();
  #featuresLeft = 0;
  readonly #counts = new Map<string, number>();
  readonly #beganAtMs = performance.now();
  readonly #usage: string[] = [];
  #faults = 0;

  constructor(sandbox: Sandbox, options: TrialOptions, equipment: Equipment) {
    const report = (violations: Violation[]): void => this.#report(violations);
    this.#sandbox = sandbox;
    this.#options = options;
    this.#api = connect({ stateDir: sandbox.stateDir });
    this.observer = new Observer(sandbox, this.#api);
    this.#injector = new FaultInjector({
      sandbox,
      api: this.#api,
      observer: this.observer,
      report,
      onFault: (text) => {
        this.#faults++;
        this.#say(text);
      },
      calm: this.#calm.signal,
      spareServices: options.spareServices,
    });
    this.#poller = new CheckPoller(sandbox, this.#api, this.observer);
    this.#equipment = equipment;
    this.#parts = {
      sandbox,
      api: this.#api,
      observer: this.observer,
      injector: this.#injector,
      poller: this.#poller,
      say: (text) => this.#say(text),
      report,
      count: (what, amount = 1) => this.#counts.set(what, (this.#counts.get(what) ?? 0) + amount),
      lastCall: this.#lastCall.signal,
      calm: this.#calm.signal,
      over: this.#over.signal,
    };
    setMaxListeners(0, this.#lastCall.signal, this.#calm.signal, this.#over.signal);
    this.#lasting = new LastingFaults(this.#parts);
    this.#traffic = [...POOLS, ...(equipment.redis ? [IN_REDIS] : [])].map(
      (pool, index) =>
        new Traffic(pool, sandbox, this.#poller, this.#api, new Random(options.seed + index + 1), report),
    );
  }

  async run(): Promise<void> {
    const { signal } = this.#over;
    const guarded = (work: Promise<void>): Promise<void> =>
      work.catch((error) => this.#report([{ promise: "everything converges", text: messageOf(error) }]));
    console.log(USAGE_HEADING);
    await Promise.all(
      [
        this.observer.watch(signal, (violations) => this.#report(violations)),
        ...this.#traffic.map((traffic) => traffic.run(this.#calm.signal, signal)),
        this.#poller.watch(signal, (violations) => this.#report(violations)),
        this.#lasting.run(this.#options.seed),
        this.#useFeatures(),
        this.#judge(),
        this.#measure(),
        this.#storm().then(() => this.#converge()),
      ].map(guarded),
    );
    // After a violation, this fetches the part of the journal that shows its cause.
    await guarded(this.observer.judge().then((violations) => this.#report(violations ?? [])));
    this.#api.close();
    if (this.violations.length === 0) await guarded(this.#down());
  }

  summary(): string {
    const total = (key: keyof Traffic["counts"]): number =>
      this.#traffic.reduce((sum, { counts }) => sum + counts[key], 0);
    const { journal, starved } = this.observer;
    const { answers, named, supervisorFlaps } = this.#poller;
    const namings = [...named].map(([what, count]) => `a ${what} in ${count}`).join(", ") || "no fault";
    return [
      USAGE_HEADING,
      ...this.#usage,
      "",
      `${this.#faults} passing and ${this.#lasting.count} lasting faults, ${journal.filter(({ kind }) => kind === "started").length} starts, ${journal.length} events.`,
      `${total("acknowledged")} tasks acknowledged, ${total("confirmed")} outcomes read twice, ${total("expired")} past their retention before that.`,
      `Also ${[...this.#counts].map(([what, count]) => `${count} ${what}`).join(", ") || "nothing"}.`,
      `check gave ${answers} answers, and named ${namings}.`,
      ...(supervisorFlaps
        ? ["At the end it listed only the supervisor as flapping, which the ledger bears out."]
        : []),
      `${starved} restarts were put down to a busy machine.`,
    ].join("\n");
  }

  get #seconds(): number {
    return (performance.now() - this.#beganAtMs) / 1000;
  }

  #say(text: string): void {
    console.log(`${this.#seconds.toFixed(1).padStart(6)} ${text}`);
  }

  #report(violations: readonly Violation[]): void {
    for (const violation of violations)
      if (!this.violations.some(({ text }) => text === violation.text)) this.violations.push(violation);
    if (violations.length > 0) this.#over.abort();
  }

  /** It does not wait for them beyond the end of the run, when one may be in a call that is never answered. */
  async #useFeatures(): Promise<void> {
    const { seed, seconds, spareServices } = this.#options;
    const { signal } = this.#over;
    for (const [index, feature] of featuresOf(this.#equipment, spareServices).entries()) {
      if (!feature) continue;
      this.#featuresLeft++;
      feature(contextOf(this.#parts, new Random(seed + 100 + index), this.#awaited)).then(
        () => this.#featuresLeft--,
        (error) =>
          signal.aborted || this.#report([{ promise: "everything converges", text: messageOf(error) }]),
      );
    }
    await sleep((seconds - Math.min(seconds * LAST_CALL.share, LAST_CALL.mostSeconds)) * 1000, signal);
    this.#lastCall.abort();
  }

  async #judge(): Promise<void> {
    for (const { signal } = this.#over; !signal.aborted; await sleep(JUDGE_MS, signal))
      this.#report((await this.observer.judge()) ?? []);
  }

  async #measure(): Promise<void> {
    const everyMs = Math.max((this.#options.seconds * 1000) / USAGE_ROWS, MIN_USAGE_INTERVAL_MS);
    for (const { signal } = this.#calm; !signal.aborted; await sleep(everyMs, signal)) {
      this.#usage.push(usageRow(this.#sandbox, this.#seconds));
      console.log(this.#usage.at(-1));
    }
  }

  async #storm(): Promise<void> {
    const { signal } = this.#calm;
    const random = new Random(this.#options.seed);
    while (this.#seconds < this.#options.seconds) {
      const { afterMs, fault } = drawFault(random);
      await sleep(afterMs, signal);
      if (signal.aborted) return;
      await this.#injector.inflict(fault);
    }
    this.#calm.abort();
    this.#say("the faults have stopped");
  }

  async #converge(): Promise<void> {
    const { signal } = this.#over;
    const calmSinceMs = Date.now();
    let reloaded = false;
    let problems: string[] = [];
    for (let round = 0; round < CONVERGENCE_ROUNDS && !signal.aborted; round++) {
      try {
        // The last reload may have met a supervisor that was down.
        if (!reloaded) await this.#api.supervisor.reload({});
        reloaded = true;
        problems = await this.#unsettled(calmSinceMs);
        if (problems.length === 0) problems = await this.#poller.unsettled();
      } catch (error) {
        problems = [messageOf(error)];
      }
      if (problems.length === 0) {
        this.#say("everything has converged");
        return this.#over.abort();
      }
      await sleep(ROUND_MS, signal);
    }
    if (!signal.aborted) this.#report(problems.map((text) => ({ promise: "everything converges", text })));
  }

  async #unsettled(calmSinceMs: number): Promise<string[]> {
    const { children } = await this.#api.supervisor.listChildren({});
    const { pools } = await this.#api.pools.listPools({});
    const wanted = [
      ...programPaths(this.#injector.versions),
      BRITTLE,
      ONCE,
      BYSTANDER,
      SPENDER,
      ...SERVICE_PATHS,
    ];
    const running = children
      .filter(({ kind, state }) => kind === ChildKind.PROCESS && state === ChildState.RUNNING)
      .map(({ path, run, pid, role }) => ({ path, run, pid, side: SIDES[role] ?? "child" }));
    const alive = this.observer.scan();
    return [
      ...unsettled({ wanted, running, alive, ledger: this.#sandbox.ledger(), calmSinceMs }),
      ...(alive.some(({ path }) => path === LAUNCHER) ? [] : ["there is no launcher"]),
      ...pools
        .filter(({ workers, minWorkers }) => workers < minWorkers)
        .map(({ name, workers }) => `the pool ${name} has ${workers} workers`),
      ...this.#traffic.flatMap((traffic) => traffic.unsettled()),
      ...this.#lasting.unsettled(),
      ...this.#awaited,
      ...(this.#featuresLeft > 0 ? [`${this.#featuresLeft} features have not ended their last round`] : []),
    ];
  }

  /** When `down` returns the children are gone, and Heartwood's own processes have only their exit left. */
  async #down(): Promise<void> {
    await this.#sandbox.heartwood("down");
    const everything = { has: () => true };
    const children = this.#sandbox.alive().filter(({ side }) => side !== "heartwood" && side !== "unknown");
    this.#report([...orphans(children, everything), ...missedHooks(this.#sandbox.ledger(), true)]);
    for (let round = 0; round < EXIT_ROUNDS && this.#sandbox.alive().length > 0; round++)
      await sleep(ROUND_MS);
    this.#report(orphans(this.#sandbox.alive(), everything));
  }
}
