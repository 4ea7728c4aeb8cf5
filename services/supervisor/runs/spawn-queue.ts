import { availableParallelism } from "node:os";
import { Pacer } from "../../../lib/async/pacer.ts";
import { sleep } from "../../../lib/async/wait.ts";
import { CLOCK_TICK_MS } from "../../../lib/clock.ts";
import type { Driver } from "../state/driver.ts";
import { headStartMs } from "./core/head-start.ts";
import type { LoginEnvironment } from "./login-env.ts";
import type { Run } from "./run.ts";

const CORES = availableParallelism();
/** Stopping a run's clock costs two steps of the tree, so a wait that is short beside its ready timeout goes uncounted. */
const SHARE_OF_TIMEOUT = 0.1;

/** Gives each run its turn to be spawned, and keeps the wait for that from using up its ready timeout. */
export class SpawnQueue {
  readonly #driver: Driver;
  readonly #login: LoginEnvironment;
  /** A spawn takes a millisecond, and the API must answer while a thousand are due. */
  readonly #pacer = new Pacer();
  /** The runs that wait with their clock running, and since when. */
  readonly #timed = new Map<Run, number>();

  constructor(driver: Driver, login: LoginEnvironment) {
    this.#driver = driver;
    this.#login = login;
  }

  get isBehind(): boolean {
    return this.#pacer.isBehind;
  }

  /** `due` counts the runs that are yet to be spawned. */
  add(run: Run, due: number, onTurn: () => void): void {
    this.#timed.set(run, this.#driver.clock.nowMs());
    const takeTurn = (): void => {
      if (!this.#timed.delete(run)) this.#driver.post({ type: "prepared", path: run.path, run: run.id });
      onTurn();
    };
    const enqueue = (): void => this.#pacer.do(takeTurn);
    const delayMs = headStartMs(this.#driver.tree, run.path, due, CORES);
    if (delayMs > 0) void this.#giveHeadStart(delayMs).then(takeTurn);
    else if (run.recipe.program.loginEnv !== "none" && !this.#login.isRead)
      void this.#login.read().then(enqueue);
    else enqueue();
    if (this.#timed.has(run)) this.#stopClockIfLong(run, 0);
  }

  /** Call it at each tick. */
  tick(): void {
    const nowMs = this.#driver.clock.nowMs();
    for (const [run, sinceMs] of this.#timed) this.#stopClockIfLong(run, nowMs - sinceMs);
  }

  #stopClockIfLong(run: Run, waitedMs: number): void {
    const { timeoutMs } = run.recipe.program.ready;
    if (timeoutMs === null || waitedMs + CLOCK_TICK_MS <= timeoutMs * SHARE_OF_TIMEOUT) return;
    this.#timed.delete(run);
    this.#driver.post({ type: "preparing", path: run.path, run: run.id });
  }

  /** The children's head start begins when they have the login shell's environment, unless that is slow to come. */
  async #giveHeadStart(delayMs: number): Promise<void> {
    await Promise.race([this.#login.untilIdle(), sleep(delayMs)]);
    await sleep(delayMs);
  }
}
