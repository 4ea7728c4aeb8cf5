import type { AppliedConfig } from "../config/applied-config.ts";
import type { Jobs } from "../jobs/jobs.ts";
import { parseJobPath } from "../jobs/paths.ts";
import type { Driver } from "../state/driver.ts";
import { childrenOf, isLive, type TreeEvent } from "../tree/model.ts";
import { restsOf } from "./core/findings.ts";
import { restEventsOf } from "./core/rests.ts";
import type { Change, Ledger } from "./ledger.ts";

const WHY_OVER: Readonly<Record<Change, string>> = {
  report: "its spending limit had room again",
  time: "its spending limit had room again",
  config: "its spending limit was changed",
  reset: "its spending was cleared",
};

interface EnforcerDeps {
  readonly applied: AppliedConfig;
  readonly driver: Driver;
  readonly jobs: Jobs;
  readonly ledger: Ledger;
}

/** Keeps what is under a limit that has been reached at rest, and nothing else. */
export class Enforcer {
  readonly #deps: EnforcerDeps;
  /** By path, when each job's limit was found to be reached. */
  #jobsSinceMs = new Map<string, number>();
  #isIdle = false;

  constructor(deps: EnforcerDeps) {
    this.#deps = deps;
    deps.jobs.isOverSpend = (path) => deps.ledger.limitsAt(path).some(({ isReached }) => isReached);
  }

  /** For a step that applies a config, so that nothing starts in it which is over its limit. They go last. */
  events(by: Change): TreeEvent[] {
    const { driver, ledger } = this.#deps;
    const wanted = restsOf(ledger.accounts);
    const nowMs = driver.clock.nowMs();
    const jobPaths = [...wanted.keys()].filter((path) => parseJobPath(path));
    this.#isIdle = wanted.size === 0;
    this.#jobsSinceMs = new Map(jobPaths.map((path) => [path, this.#jobsSinceMs.get(path) ?? nowMs]));
    for (const [path, sinceMs] of this.#jobsSinceMs)
      if (this.#isFinishing(path, nowMs - sinceMs)) wanted.delete(path);
    return restEventsOf(driver.tree, wanted, WHY_OVER[by]);
  }

  enforce(by: Change): void {
    const events = this.events(by);
    if (events.length > 0) this.#deps.driver.dispatch(...events);
  }

  /** Call it at each tick. */
  tick(): void {
    this.#deps.ledger.tick();
    if (!this.#isIdle) this.enforce("time");
  }

  /** A job's run gets as long to finish as a pool's task does, since it often reports just before it delivers. */
  #isFinishing(path: string, forMs: number): boolean {
    const { applied, driver } = this.#deps;
    const node = driver.tree.nodes.get(path);
    if (!node || node.rests || forMs >= applied.config.shutdown.drainTimeoutMs) return false;
    return childrenOf(driver.tree, node).some(({ phase }) => isLive(phase));
  }
}
