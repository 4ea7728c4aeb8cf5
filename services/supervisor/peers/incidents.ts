import type { MessageInitShape } from "@bufbuild/protobuf";
import {
  IncidentKind,
  type ReportTroublesRequestSchema,
  RestartService,
} from "../../../gen/heartwood/restart/v1/restart_pb.ts";
import { Bell } from "../../../lib/async/bell.ts";
import { sleep } from "../../../lib/async/wait.ts";
import { keepNewest } from "../../../lib/bounded.ts";
import type { Config } from "../../../lib/config/types.ts";
import type { Client } from "../../../lib/rpc/client.ts";
import type { Trouble as JobTrouble } from "../jobs/core/model.ts";
import { jobPath, parseJobPath } from "../jobs/paths.ts";
import type { BreachNews } from "../limits/limiter.ts";
import type { Parts } from "../parts.ts";
import { Shelf } from "../state/store.ts";
import { originOf } from "../tree/model.ts";
import type { Step } from "../tree/step.ts";
import {
  afterBreach,
  afterNote,
  type Dossier,
  EMPTY,
  type Kind,
  review,
  type Witness,
} from "./incident-rules.ts";
import { incidentSettingsOf } from "./incident-settings.ts";
import { keepStreamTo } from "./peer-stream.ts";

const REVIEW_MS = 250;
const BATCH_CHILDREN = 100;
/** A failure is among its child's last few events when its trouble is raised. */
const EVENTS_READ = 20;
/** Past this many, the oldest untold recovery is forgotten. Its incident still resolves, with no reason. */
const MAX_RECOVERIES = 20_000;

const KIND_CODES: Readonly<Record<Kind | JobTrouble["kind"], IncidentKind>> = {
  parked: IncidentKind.PARKED,
  setup_failed: IncidentKind.SETUP_FAILED,
  escalated: IncidentKind.ESCALATED,
  flapping: IncidentKind.FLAPPING,
  limit_breached: IncidentKind.LIMIT_BREACHED,
  job_failed: IncidentKind.JOB_FAILED,
  job_overdue: IncidentKind.JOB_OVERDUE,
};

type Needs = Pick<Parts, "service" | "driver" | "catalog" | "journal" | "store" | "jobs" | "limiter">;
type Request = MessageInitShape<typeof ReportTroublesRequestSchema>;

/** The troubles of the tree and the jobs. They are stored with the step that raises them, and outlast a shutdown. */
export class Troubles {
  readonly #parts: Needs;
  readonly #shelf: Shelf<Dossier>;
  readonly #dossiers: Map<string, Dossier>;
  readonly #changed = new Bell();
  /** The children whose troubles the current stream has yet to tell. */
  #untold = new Set<string>();
  readonly #recoveries = new Map<string, { path: string; kind: IncidentKind; resolution: string }>();
  /** When each dossier's subject was last seen over a limit. */
  readonly #breachedAtMs = new Map<string, number>();
  #stream: { unanswered: number } | null = null;

  constructor(parts: Needs) {
    this.#parts = parts;
    this.#shelf = new Shelf(parts.store, "dossier");
    this.#dossiers = this.#shelf.load();
    for (const path of this.#dossiers.keys()) this.#breachedAtMs.set(path, parts.driver.clock.nowMs());
    parts.limiter.onBreach((news) => this.#onBreach(news));
    parts.jobs.ledger.onTroubles((name, over, resolution) => {
      const path = jobPath(name);
      for (const { kind } of over) this.#recovered(path, kind, resolution);
      this.#untold.add(path);
      this.#changed.ring();
    });
  }

  record({ tree, effects }: Step): void {
    const { driver, journal } = this.#parts;
    const witness: Witness = (path, run) => {
      const entry = journal
        .about(path, null, EVENTS_READ)
        .find((each) => each.kind === "failed" && each.run === run);
      return { message: entry?.message ?? "failed", lastLines: entry?.lastLines ?? [] };
    };
    for (const effect of effects) {
      if (effect.type !== "note") continue;
      const { note } = effect;
      const job = parseJobPath(note.path);
      if (job && note.kind === "exited") this.#onJobSuccess(jobPath(job.name), note.run);
      // A job's runs are judged by their job, however many of them fail.
      if (job) continue;
      const node = tree.nodes.get(note.path);
      if (node)
        this.#put(note.path, afterNote(this.#get(note.path), note, node, driver.clock.nowMs(), witness));
      if (note.kind !== "failed" || note.failure.fault.kind !== "gave_up") continue;
      // These failures have spent a supervisor's budget, so they are its trouble and not the child's too.
      const { path } = originOf(note.failure);
      this.#put(path, { ...this.#get(path), failures: [] });
    }
  }

  /** Looks for recoveries for as long as there is anything to recover from. */
  async watch(signal: AbortSignal): Promise<void> {
    const { driver, store } = this.#parts;
    while (await this.#changed.until(() => this.#dossiers.size > 0, signal)) {
      await sleep(REVIEW_MS, signal);
      if (signal.aborted) return;
      const nowMs = driver.clock.nowMs();
      for (const [path, before] of this.#dossiers) {
        const { dossier, recoveries } = review(
          before,
          driver.tree,
          path,
          nowMs,
          nowMs - (this.#breachedAtMs.get(path) ?? 0),
        );
        for (const { kind, why } of recoveries) this.#recovered(path, kind, why);
        this.#put(path, dossier);
      }
      // Stored before it is told, or the next supervisor would open the incident again.
      if (!this.#shelf.isEmpty() && !store.problem) store.flush();
    }
  }

  /** Keeps one stream told until it ends. */
  async report(client: Client<typeof RestartService>, signal: AbortSignal): Promise<void> {
    const stream = { unanswered: 0 };
    this.#stream = stream;
    try {
      const requests = this.#requests(() => stream.unanswered++, signal);
      for await (const _ of client.reportTroubles(requests, { signal })) {
        stream.unanswered--;
        this.#changed.ring();
      }
    } finally {
      this.#stream = null;
      this.#changed.ring();
    }
  }

  /** Resolves once the restart-manager has taken in every trouble so far, or cannot be told. */
  async untilTold(signal: AbortSignal): Promise<void> {
    this.#changed.ring();
    await this.#changed.until(
      () => !this.#stream || (!this.#hasNews() && this.#stream.unanswered === 0),
      signal,
    );
  }

  #hasNews(): boolean {
    return this.#untold.size > 0 || this.#recoveries.size > 0;
  }

  /** The requests of one stream: the settings and every trouble, and then each change. */
  #requests(onRequest: () => void, signal: AbortSignal): AsyncIterable<Request> {
    const { catalog, jobs } = this.#parts;
    let toldConfig: Config | undefined;
    let toldAll = false;
    this.#untold = new Set([...this.#dossiers.keys(), ...[...jobs.ledger.states.keys()].map(jobPath)]);
    void (async () => {
      while (!signal.aborted) {
        await catalog.changed.wait(signal);
        this.#changed.ring();
      }
    })();
    return this.#changed.stream((): Request | undefined => {
      const isNewConfig = toldConfig !== catalog.config;
      if (!isNewConfig && !this.#hasNews() && toldAll) return undefined;
      onRequest();
      toldConfig = catalog.config;
      const paths = [...this.#untold].slice(0, BATCH_CHILDREN);
      for (const path of paths) this.#untold.delete(path);
      const recoveries = [...this.#recoveries.values()];
      this.#recoveries.clear();
      toldAll ||= this.#untold.size === 0;
      return {
        source: "supervisor",
        settings: isNewConfig ? incidentSettingsOf(catalog) : undefined,
        troubles: paths.flatMap((path) => this.#describe(path)),
        recoveries,
        complete: toldAll,
      };
    }, signal);
  }

  #onBreach(news: BreachNews): void {
    const { subject, isNew } = news;
    if (isNew) this.#put(subject, afterBreach(this.#get(subject), subject, news));
    if (this.#dossiers.has(subject)) this.#breachedAtMs.set(subject, this.#parts.driver.clock.nowMs());
  }

  /** A job's dossier holds nothing but a breach. */
  #onJobSuccess(path: string, run: number): void {
    if (!this.#get(path).troubles.some((trouble) => trouble.run < run)) return;
    this.#recovered(path, "limit_breached", "a later run succeeded within its limits");
    this.#put(path, EMPTY);
  }

  #recovered(path: string, kind: keyof typeof KIND_CODES, resolution: string): void {
    this.#recoveries.set(`${kind} ${path}`, { path, kind: KIND_CODES[kind], resolution });
    keepNewest(this.#recoveries, MAX_RECOVERIES);
  }

  #describe(path: string): NonNullable<Request["troubles"]> {
    const { catalog, jobs } = this.#parts;
    const name = parseJobPath(path)?.name;
    const ownerOf = (subject: string): string | undefined =>
      (name === undefined ? catalog.child(subject) : catalog.job(name))?.owner ??
      catalog.config.pools.find((pool) => subject === `pools/${pool.name}`)?.owner;
    const ofJob = (name === undefined ? undefined : jobs.ledger.states.get(name)?.troubles) ?? [];
    return [
      ...ofJob.map((trouble) => ({ ...trouble, cause: `${path} ${trouble.cause}`, culprit: path })),
      ...this.#get(path).troubles,
    ].map(({ kind, count, cause, lastLines, culprit }) => {
      const owner = ownerOf(path) || ownerOf(culprit);
      return { path, kind: KIND_CODES[kind], count, owner, cause, lastLines: [...lastLines] };
    });
  }

  #get(path: string): Dossier {
    return this.#dossiers.get(path) ?? EMPTY;
  }

  #put(path: string, dossier: Dossier): void {
    const before = this.#get(path);
    if (dossier === before) return;
    const isEmpty = dossier.troubles.length === 0 && dossier.failures.length === 0;
    if (isEmpty) this.#breachedAtMs.delete(path);
    if (isEmpty) this.#dossiers.delete(path);
    else this.#dossiers.set(path, dossier);
    this.#shelf.set(path, isEmpty ? undefined : dossier);
    if (dossier.troubles.length > 0 && dossier.troubles !== before.troubles) this.#untold.add(path);
    this.#changed.ringSoon();
  }
}

/** Keeps the restart-manager told of what is wrong. Call it after the journal has been joined to the driver. */
export function connectIncidents(parts: Needs): Troubles {
  const { service, driver } = parts;
  const troubles = new Troubles(parts);
  driver.observe({ record: (step) => troubles.record(step) });
  void troubles.watch(service.signal);
  keepStreamTo(service, driver, "restart-manager", (signal) =>
    troubles.report(service.peer("restart-manager").client(RestartService), signal),
  );
  return troubles;
}
