import { messageOf } from "../../../lib/errors.ts";
import { callUrl, retryAfterMsOf } from "../../../lib/http/call.ts";
import { HEALTH_SERVICE } from "../../../lib/rpc/health.ts";
import type { Counter } from "../../../lib/service/metrics.ts";
import type { Service } from "../../../lib/service/service.ts";
import type { Judge } from "../core/judge.ts";
import type { Settings } from "./census.ts";

const PEER_DEADLINE_MS = 2000;
/** Healthchecks takes five pings a minute, and any minute holds at most five that are this far apart. */
const LEAST_GAP_MS = 12_500;
/** The services that the watching needs: one passes pings on, and the other turns failures into incidents. */
const NEEDED = ["gateway", "restart-manager"] as const;

type Outcome = "delivered" | "failed" | "withheld";

/** Tells an outside monitor, after a sweep, that the watching works. */
export class Deadman {
  /** Why the last ping was withheld or failed. It never holds the URL. */
  problem: string | undefined;
  readonly #service: Service;
  readonly #judge: Judge;
  readonly #pings: Counter<"outcome">;
  #pinging = false;
  /** The last request. A new URL or proxy has had none, so it is tried at once. */
  #last: { target: string; nextAtMs: number; problem: string | undefined } | undefined;

  constructor(service: Service, judge: Judge) {
    this.#service = service;
    this.#judge = judge;
    this.#pings = service.metrics.counter(
      "heartwood_deadman_pings_total",
      "Pings of deadman_url. One is `withheld` when a part of the watching does not work.",
      ["outcome"],
    );
    for (const outcome of ["delivered", "failed", "withheld"]) this.#pings.inc({ outcome }, 0);
  }

  /** One ping is out at a time, so a slow monitor holds up no sweep. It never rejects. */
  async afterSweep(settings: Settings): Promise<void> {
    if (this.#pinging) return;
    if (settings.deadmanUrl === "" && settings.deadmanProblem === "") {
      this.problem = undefined;
      return;
    }
    this.#pinging = true;
    const [outcome, problem] = await this.#ping(settings);
    this.#pinging = false;
    if (this.#service.signal.aborted) return;
    if (outcome) this.#pings.inc({ outcome });
    if (problem && problem !== this.problem) this.#service.log.warn(problem);
    this.problem = problem;
  }

  /** There is no outcome while it is too soon for the next request. */
  async #ping({
    deadmanUrl: url,
    deadmanProxy: proxy,
    deadmanProblem,
  }: Settings): Promise<[Outcome?, string?]> {
    if (deadmanProblem) return ["failed", deadmanProblem];
    const doubt = await this.#doubt();
    if (doubt) return ["withheld", `deadman_url is not pinged, because ${doubt}`];
    const target = `${url} ${proxy}`;
    if (this.#last?.target === target && performance.now() < this.#last.nextAtMs)
      return [undefined, this.#last.problem];
    let [gapMs, problem]: [number, string?] = [LEAST_GAP_MS];
    try {
      await callUrl({ url, proxy }, { method: "GET" }, this.#service.signal);
    } catch (error) {
      gapMs = Math.max(gapMs, retryAfterMsOf(error));
      problem = `the ping of deadman_url failed: ${messageOf(error)}`;
    }
    this.#last = { target, nextAtMs: performance.now() + gapMs, problem };
    return [problem ? "failed" : "delivered", problem];
  }

  /** The sweep itself has shown that the supervisor answers. */
  async #doubt(): Promise<string | undefined> {
    const options = { deadlineMs: PEER_DEADLINE_MS, signal: this.#service.signal };
    for (const name of NEEDED) {
      try {
        await this.#service.peer(name).client(HEALTH_SERVICE).check({}, options);
      } catch {
        return `the ${name} does not answer`;
      }
    }
    const isUntimed = this.#judge.isCutOff(performance.now()) || this.#judge.hasOverdue;
    return isUntimed ? "silence is not being timed" : undefined;
  }
}
