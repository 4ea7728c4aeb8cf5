import { isWatched } from "../../../lib/config/types.ts";
import { countBy } from "../../../lib/service/metrics.ts";
import type { Service } from "../../../lib/service/service.ts";
import { readLosses } from "../../../lib/storage/losses.ts";
import type { AppliedConfig } from "../config/applied-config.ts";
import type { Jobs } from "../jobs/jobs.ts";
import type { Ledger } from "../spend/ledger.ts";
import type { TreeReader } from "../state/driver.ts";
import type { Followers } from "../tokens/followers.ts";
import { KINDS, type Problem } from "./core/problem.ts";
import { problemsOf } from "./core/rules.ts";
import type { LocalFacts } from "./facts.ts";
import { readServices } from "./readings.ts";

const SAME_LIST_MS = 1000;

interface ProblemsDeps {
  readonly service: Service;
  readonly driver: TreeReader;
  readonly applied: AppliedConfig;
  readonly jobs: Jobs;
  readonly facts: LocalFacts;
  readonly ledger: Ledger;
  readonly followers: Followers;
  readonly mask: (text: string) => string;
  readonly isShuttingDown: () => boolean;
}

/** The one answer to what is wrong now. */
export class Problems {
  readonly #deps: ProblemsDeps;
  #last: { problems: Problem[]; atMs: number } | undefined;

  constructor(deps: ProblemsDeps) {
    this.#deps = deps;
    deps.service.metrics.gauges(
      "heartwood_problems",
      "Present problems of each kind, as `heartwood check` lists them.",
      ["kind"],
      async () => countBy("kind", KINDS, await this.find()),
    );
  }

  /** Every present problem, worst first. The tree is read last, so that it is as the caller goes on to find it. */
  async find(): Promise<Problem[]> {
    const { applied, driver, facts, isShuttingDown, jobs, mask, service } = this.#deps;
    return problemsOf({
      ...(await readServices({ service, driver }, mask)),
      ...facts.ofTree(),
      isShuttingDown: isShuttingDown(),
      storage: facts.storageProblems(),
      losses: readLosses(service.folder.path),
      lossesApart: this.#deps.followers.losses,
      dormant: applied.dormant,
      jobs: jobs.jobStore.states,
      overdue: facts.heartbeats.overduePaths,
      heartbeatPaths: facts.heartbeats.watchedPaths,
      watchedJobs: applied.config.jobs.filter(isWatched).map(({ name }) => name),
      spending: this.#deps.ledger.findings(),
    });
  }

  /** Finds them afresh for a list's first page. The pages that follow it at once get the same ones. */
  async forPage(isFirstPage: boolean): Promise<Problem[]> {
    if (isFirstPage || !this.#last || performance.now() - this.#last.atMs > SAME_LIST_MS)
      this.#last = { problems: await this.find(), atMs: performance.now() };
    return this.#last.problems;
  }
}
