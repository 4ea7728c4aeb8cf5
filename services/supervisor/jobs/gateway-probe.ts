import { sleep } from "../../../lib/async/wait.ts";
import { HEALTH_SERVICE } from "../../../lib/rpc/health.ts";
import { isCutOff } from "../../../lib/service/peer-probes.ts";
import type { Service } from "../../../lib/service/service.ts";
import type { AppliedConfig } from "../config/applied-config.ts";
import type { Driver } from "../state/driver.ts";
import type { PingCoverage } from "./core/decide.ts";

const PROBE_MS = 500;
/** A longer time between two answers means that one of us was frozen, or that the wall clock stepped. */
const LONGEST_GAP_MS = 3000;

export interface GatewayProbeDeps {
  readonly applied: AppliedConfig;
  readonly driver: Driver;
  readonly service: Service;
}

/** Knows since when pings have been able to reach the supervisor, by asking the gateway whether it answers. */
export class GatewayProbe {
  readonly #deps: GatewayProbeDeps;
  #last: { coverage: PingCoverage; gatewayRun: number; wallMs: number } | undefined;

  constructor(deps: GatewayProbeDeps) {
    this.#deps = deps;
  }

  /** Undefined while a ping might be lost. */
  get coverage(): PingCoverage | undefined {
    const last = this.#last;
    const unbroken =
      last?.gatewayRun === this.#gatewayRun() && Math.abs(Date.now() - last.wallMs) <= LONGEST_GAP_MS;
    return unbroken ? last.coverage : undefined;
  }

  /** Runs until the signal fires, and asks nothing while `isNeeded` is false. */
  async listen(isNeeded: () => boolean, signal: AbortSignal): Promise<void> {
    while (!signal.aborted && (await this.#deps.applied.changed.until(isNeeded, signal))) {
      if (this.#gatewayRun() > 0) await this.#probe(signal);
      await sleep(PROBE_MS, signal);
    }
  }

  async #probe(signal: AbortSignal): Promise<void> {
    const { driver, service } = this.#deps;
    const gatewayRun = this.#gatewayRun();
    const untilMs = driver.clock.nowMs();
    try {
      await service.peer("gateway").client(HEALTH_SERVICE).check({}, { signal });
      const wallMs = Date.now();
      const since = this.coverage ?? { sinceMs: driver.clock.nowMs(), sinceWallMs: wallMs };
      this.#last = { coverage: { ...since, untilMs }, gatewayRun, wallMs };
    } catch {
      this.#last = undefined;
    }
  }

  #gatewayRun(): number {
    // A gateway that runs apart has no run that we know of, so only its answers count.
    if (this.#deps.service.endpoints.peers) return isCutOff(this.#deps.service, "gateway") ? 0 : 1;
    const phase = this.#deps.driver.tree.nodes.get("system/gateway")?.phase;
    return phase?.kind === "running" ? phase.run : 0;
  }
}
