import { isDeepStrictEqual } from "node:util";
import type { MessageInitShape } from "@bufbuild/protobuf";
import {
  IncidentKind,
  type ReportTroublesRequestSchema,
  ResolvedBy,
  RestartService,
} from "../../../gen/heartwood/restart/v1/restart_pb.ts";
import { Notifier } from "../../../lib/async/notifier.ts";
import { keepNewest } from "../../../lib/bounded.ts";
import type { Config } from "../../../lib/config/types.ts";
import { incidentSettingsOf } from "../../../lib/incidents/settings.ts";
import type { Client } from "../../../lib/rpc/client.ts";
import { capitals } from "../../../lib/rpc/enums.ts";
import type { Service } from "../../../lib/service/service.ts";
import type { AppliedConfig } from "../config/applied-config.ts";
import type { Secrets } from "../config/secrets.ts";
import type { Trouble as JobTrouble } from "../jobs/core/model.ts";
import type { Jobs } from "../jobs/jobs.ts";
import { jobPath, parseJobPath } from "../jobs/paths.ts";
import type { Kind, Resolution } from "../problems/core/troubles.ts";
import type { Troubles } from "../problems/troubles.ts";
import type { Runner } from "../runs/runner.ts";
import type { TreeReader } from "../state/driver.ts";
import { keepStreamTo } from "./peer-stream.ts";

const BATCH_CHILDREN = 100;
/** Past this many, the oldest untold recovery is forgotten. Its incident still resolves, with no reason. */
const MAX_RECOVERIES = 20_000;

interface ReporterDeps {
  readonly service: Service;
  readonly driver: TreeReader;
  readonly applied: AppliedConfig;
  readonly troubles: Troubles;
  readonly jobs: Jobs;
  readonly runner: Runner;
  readonly secrets: Secrets;
}

type Request = MessageInitShape<typeof ReportTroublesRequestSchema>;
type Recovery = NonNullable<Request["recoveries"]>[number];

/** Keeps the restart-manager told of the troubles of the tree and the jobs, for which it opens incidents. */
export class TroubleReporter {
  readonly #deps: ReporterDeps;
  readonly #changed = new Notifier();
  /** The children whose troubles the current stream has yet to tell. */
  #untold = new Set<string>();
  #recoveries = new Map<string, Recovery>();
  #isShuttingDown = false;
  /** The open stream. `unanswered` holds the recoveries of each request that has no response yet. */
  #stream: { unanswered: Map<string, Recovery>[]; toldShutdown: boolean } | null = null;

  constructor(deps: ReporterDeps) {
    const { driver, jobs, service, troubles } = deps;
    this.#deps = deps;
    const onChange = (path: string): void => {
      this.#untold.add(path);
      this.#changed.notifySoon();
    };
    troubles.listener = { onChange, onRecovery: (...recovery) => this.#recovered(...recovery) };
    jobs.jobStore.onTroubles = (name, over, why, by) => {
      for (const { kind } of over) this.#recovered(jobPath(name), kind, { why, by });
      onChange(jobPath(name));
    };
    keepStreamTo(service, driver, "restart-manager", (signal) =>
      this.#report(service.peer("restart-manager").client(RestartService), signal),
    );
  }

  /** Reports the troubles over one stream, until that ends. */
  async #report(client: Client<typeof RestartService>, signal: AbortSignal): Promise<void> {
    const stream = { unanswered: [] as Map<string, Recovery>[], toldShutdown: false };
    this.#stream = stream;
    try {
      const requests = this.#requests((recoveries) => {
        stream.unanswered.push(recoveries);
        stream.toldShutdown = this.#isShuttingDown;
      }, signal);
      for await (const _ of client.reportTroubles(requests, { signal })) {
        stream.unanswered.shift();
        this.#changed.notify();
      }
    } finally {
      // Unconfirmed recoveries are sent again. Without them, the next stream would resolve their incidents with no
      // reason.
      this.#recoveries = new Map([...stream.unanswered, this.#recoveries].flatMap((each) => [...each]));
      this.#stream = null;
      this.#changed.notify();
    }
  }

  /** Resolves once the restart-manager knows of the shutdown and of every trouble so far, or cannot be told. */
  async tellShutdown(signal: AbortSignal): Promise<void> {
    this.#isShuttingDown = true;
    this.#changed.notify();
    await this.#changed.until(
      () => !this.#stream || (!this.#hasNews() && this.#stream.unanswered.length === 0),
      signal,
    );
  }

  #hasNews(): boolean {
    return (
      this.#untold.size > 0 ||
      this.#recoveries.size > 0 ||
      (this.#isShuttingDown && !this.#stream?.toldShutdown)
    );
  }

  /** The requests of one stream: the settings and every trouble, and then each change. */
  #requests(
    onRequest: (recoveries: Map<string, Recovery>) => void,
    signal: AbortSignal,
  ): AsyncIterable<Request> {
    const { applied, jobs, secrets, troubles } = this.#deps;
    let toldConfig: Config | undefined;
    let toldSettings: Request["settings"];
    let toldAll = false;
    this.#untold = new Set([...troubles.histories.keys(), ...[...jobs.jobStore.states.keys()].map(jobPath)]);
    void applied.changed.forwardTo(this.#changed, signal);
    return this.#changed.stream((): Request | undefined => {
      const isNewConfig = toldConfig !== applied.config;
      if (!isNewConfig && !this.#hasNews() && toldAll) return undefined;
      const recoveries = this.#recoveries;
      this.#recoveries = new Map();
      onRequest(recoveries);
      toldConfig = applied.config;
      const paths = [...this.#untold].slice(0, BATCH_CHILDREN);
      for (const path of paths) this.#untold.delete(path);
      // A child may be quoting a value that has come into an env file since the last reload.
      const settings = incidentSettingsOf(applied.config, secrets.refresh());
      const isNew = isNewConfig || !isDeepStrictEqual(settings, toldSettings);
      toldSettings = settings;
      toldAll ||= this.#untold.size === 0;
      return {
        source: "supervisor",
        settings: isNew ? settings : undefined,
        troubles: paths.flatMap((path) => this.#describe(path)),
        recoveries: [...recoveries.values()],
        complete: toldAll,
        shuttingDown: this.#isShuttingDown,
      };
    }, signal);
  }

  #recovered(path: string, kind: Kind | JobTrouble["kind"], { why, by }: Resolution): void {
    const recovery = {
      path,
      kind: IncidentKind[capitals(kind)],
      resolution: why,
      resolvedBy: ResolvedBy[capitals(by)],
    };
    this.#recoveries.set(`${kind} ${path}`, recovery);
    keepNewest(this.#recoveries, MAX_RECOVERIES);
    this.#changed.notifySoon();
  }

  #describe(path: string): NonNullable<Request["troubles"]> {
    const { applied, jobs, runner, troubles } = this.#deps;
    const name = parseJobPath(path)?.name;
    const ownerOf = (subject: string): string | undefined =>
      (name === undefined ? applied.child(subject) : applied.job(name))?.owner ??
      applied.config.pools.find((pool) => subject === `pools/${pool.name}`)?.owner;
    const job = name === undefined ? undefined : jobs.jobStore.states.get(name);
    return [
      ...(job?.troubles ?? []).map((trouble) => ({
        ...trouble,
        cause: `${path} ${trouble.cause}`,
        culprit: path,
        lastLines:
          (trouble.kind === "job_hung" && runner.lastLinesOf(job?.open[0]?.run ?? 0)) || trouble.lastLines,
      })),
      ...(troubles.histories.get(path)?.troubles ?? []),
    ].map(({ kind, count, cause, lastLines, culprit, signature }) => {
      const owner = ownerOf(path) || ownerOf(culprit);
      return {
        path,
        kind: IncidentKind[capitals(kind)],
        count,
        owner,
        cause,
        lastLines: lastLines.map(this.#deps.secrets.mask),
        signature,
        culprit,
      };
    });
  }
}
