import type { MessageInitShape } from "@bufbuild/protobuf";
import {
  HeartbeatService,
  type JudgeRequestSchema,
  Level,
  type Verdict,
  type WatchSchema,
} from "../../../gen/heartwood/heartbeat/v1/heartbeat_pb.ts";
import { Notifier } from "../../../lib/async/notifier.ts";
import { toDuration, toMs } from "../../../lib/rpc/time.ts";
import type { Service } from "../../../lib/service/service.ts";
import type { Recipe } from "../config/recipes.ts";
import type { Secrets } from "../config/secrets.ts";
import type { Notified } from "../runs/notify/core/message.ts";
import { heartbeatOf } from "../runs/notify/core/watchdog.ts";
import type { Runner } from "../runs/runner.ts";
import type { Driver } from "../state/driver.ts";
import { runsOf } from "../tree/model.ts";
import type { Step } from "../tree/step.ts";
import { untilChildrenAreHeard } from "./apart.ts";
import { keepStreamTo } from "./peer-stream.ts";

interface Watched {
  readonly run: number;
  readonly ready: boolean;
  /** The timeout that the run has set for itself. */
  readonly watchdogMs: number | undefined;
  readonly countsTasks: boolean;
  readonly watch: MessageInitShape<typeof WatchSchema>;
  /** The collector's latest verdict on this run. It is cleared when the stream ends. */
  verdict: Verdict | undefined;
}

/** Silence counts once a child is ready, and before that only if a heartbeat is what makes it ready. */
function watchOf(
  { path, program }: Recipe,
  run: number,
  ready: boolean,
  notified?: Notified,
): Watched["watch"] | undefined {
  const heartbeat = heartbeatOf(program, notified);
  if (!heartbeat) return undefined;
  const awaited = program.ready.kind === "heartbeat";
  return {
    path,
    run,
    interval: toDuration(heartbeat.intervalMs),
    firstTimeout: toDuration(ready ? heartbeat.timeoutMs : awaited ? program.ready.timeoutMs : null),
    timeout: toDuration(ready || awaited ? heartbeat.timeoutMs : null),
  };
}

/** Tells the collector which runs to watch, and turns its verdicts into events. */
export class Heartbeats {
  readonly #driver: Driver;
  readonly #runner: Runner;
  readonly #secrets: Secrets;
  readonly #recipeOf: (path: string) => Recipe | undefined;
  #hasStepped = false;
  /** By path, the current run first. */
  readonly #watched = new Map<string, readonly Watched[]>();
  /** The watched paths whose progress is judged by their tasks. */
  readonly #countingTasks = new Set<string>();
  /** The path of each watched run whose verdict says that it is overdue. */
  readonly #overdue = new Map<number, string>();
  readonly #notifier = new Notifier();
  /** What the open stream has yet to be told. Null while there is none. */
  #unsent: { complete: boolean; watches: Map<number, Watched>; endedRuns: number[]; probe: number } | null =
    null;
  #sentSecrets: object | undefined;
  /** Whether the collector is away, or has said that heartbeats cannot reach it. */
  #isCutOff = true;

  constructor(
    service: Service,
    driver: Driver,
    runner: Runner,
    secrets: Secrets,
    recipeOf: (path: string) => Recipe | undefined,
  ) {
    this.#driver = driver;
    this.#runner = runner;
    this.#secrets = secrets;
    this.#recipeOf = recipeOf;
    secrets.onChange(() => this.#notifier.notify());
    runner.notifications.onHeartbeat = (path) => {
      this.#update(path);
      this.#notifier.notify();
    };
    keepStreamTo(service, driver, "heartbeat-collector", async (signal) => {
      const watches = new Map([...this.#watched.values()].flat().map((each) => [each.run, each]));
      const unsent = { complete: true, watches, endedRuns: [], probe: 0 };
      this.#unsent = unsent;
      try {
        const requests = this.#notifier.stream(() => this.#take(), signal);
        for await (const { verdicts, probe, cutOff } of service
          .peer("heartbeat-collector")
          .client(HeartbeatService)
          .judge(requests, { signal })) {
          for (const verdict of verdicts) this.#onVerdict(verdict);
          this.#isCutOff = cutOff;
          if (!cutOff) this.#tellTasks();
          if (probe === 0) continue;
          void untilChildrenAreHeard(service, signal).then(() => {
            unsent.probe = probe;
            this.#notifier.notify();
          });
        }
      } finally {
        this.#unsent = null;
        this.#isCutOff = true;
        this.#overdue.clear();
        for (const watched of [...this.#watched.values()].flat()) watched.verdict = undefined;
      }
    });
  }

  /** The first step brings in the adopted runs too. */
  follow({ changed, tree }: Step): void {
    for (const path of this.#hasStepped ? changed : tree.nodes.keys()) this.#update(path);
    this.#hasStepped = true;
  }

  levelOf(path: string): Level {
    return this.#watched.get(path)?.[0]?.verdict?.level ?? Level.UNSPECIFIED;
  }

  isLate(path: string): boolean {
    return this.#watched.get(path)?.some(({ verdict }) => verdict?.late) ?? false;
  }

  /** Whether it is to send heartbeats, and nothing would come of it now if they stopped. */
  isUntimed(path: string): boolean {
    const watched = this.#watched.get(path)?.[0];
    return watched !== undefined && (this.#isCutOff || this.#overdue.has(watched.run));
  }

  get watchedPaths(): string[] {
    return [...this.#watched.keys()];
  }

  get overduePaths(): string[] {
    return [...new Set(this.#overdue.values())];
  }

  /** Whether the present collector has heard from every run that is ready, and since any outage that made one overdue. */
  get hasHeardAll(): boolean {
    return [...this.#watched.values()]
      .flat()
      .every(({ ready, verdict }) => !ready || (verdict?.heard && !verdict.unconfirmed));
  }

  #update(path: string): void {
    const node = this.#driver.tree.nodes.get(path);
    const up = node
      ? runsOf(node).filter(
          (each) => each.kind === "running" || (each.kind === "starting" && !each.isPreparing),
        )
      : [];
    const before = this.#watched.get(path) ?? [];
    const countsTasks = node?.spec.kind === "process" && node.spec.countsTasks === true;
    const after = up.flatMap(({ run, readyAtMs }): Watched | [] => {
      const ready = readyAtMs !== null;
      const known = before.find((each) => each.run === run);
      const notified = this.#runner.runs.get(run)?.run.record.notified;
      const watchdogMs = notified?.watchdogMs;
      if (known?.ready === ready && known.watchdogMs === watchdogMs && known.countsTasks === countsTasks)
        return known;
      const recipe = this.#runner.runs.get(run)?.run.recipe ?? this.#recipeOf(path);
      const watch = recipe && watchOf(recipe, run, ready, notified);
      return watch
        ? { run, ready, watchdogMs, countsTasks, watch: { ...watch, countsTasks }, verdict: known?.verdict }
        : [];
    });
    if (after.length === before.length && after.every((each, index) => each === before[index])) return;
    for (const { run } of before) {
      if (after.some((each) => each.run === run)) continue;
      this.#overdue.delete(run);
      this.#unsent?.endedRuns.push(run);
      this.#unsent?.watches.delete(run);
    }
    if (after.length > 0) this.#watched.set(path, after);
    else this.#watched.delete(path);
    if (countsTasks && after.length > 0) this.#countingTasks.add(path);
    else this.#countingTasks.delete(path);
    for (const each of after) if (!before.includes(each)) this.#unsent?.watches.set(each.run, each);
    this.#notifier.notify();
  }

  #take(): MessageInitShape<typeof JudgeRequestSchema> | undefined {
    const unsent = this.#unsent;
    if (!unsent) return undefined;
    const hidden = this.#secrets.values;
    const hasNewValues = unsent.complete || hidden !== this.#sentSecrets;
    const beats = this.#runner.notifications
      .takeBeats()
      .filter(({ path }) => this.#watched.has(path))
      .map(({ path, run, busyMs }) => ({ path, run, heartbeat: { busySeconds: busyMs / 1000 } }));
    const { complete, watches, endedRuns, probe } = unsent;
    if (!hasNewValues && probe === 0 && beats.length + watches.size + endedRuns.length === 0)
      return undefined;
    this.#sentSecrets = hidden;
    Object.assign(unsent, { complete: false, watches: new Map(), endedRuns: [], probe: 0 });
    return {
      complete,
      watches: [...watches.values()].map(({ watch }) => watch),
      endedRuns,
      beats,
      probe,
      hiddenValues: hasNewValues ? hidden : {},
    };
  }

  #tellTasks(): void {
    for (const path of this.#countingTasks)
      for (const { run, verdict } of this.#watched.get(path) ?? [])
        this.#runner.runs.get(run)?.monitor.guardrails?.progress?.noteTasks(verdict?.tasks);
  }

  #onVerdict(verdict: Verdict): void {
    const { run, level, heard, allowedSilence } = verdict;
    const supervised = this.#runner.runs.get(run);
    const watched = supervised && this.#watched.get(supervised.run.path)?.find((each) => each.run === run);
    if (!supervised || !watched) return;
    watched.verdict = verdict;
    if (verdict.overdue) this.#overdue.set(run, supervised.run.path);
    else this.#overdue.delete(run);
    if (heard) supervised.monitor.noteHeartbeat();
    if (level !== Level.CRITICAL) return;
    const fault = {
      kind: heard || watched.ready ? "silent" : "not_ready",
      timeoutMs: toMs(allowedSilence) ?? 0,
    } as const;
    this.#driver.post({ type: "faulted", path: supervised.run.path, run, fault });
  }
}
