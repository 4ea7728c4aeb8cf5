import { coresOf } from "../../../lib/config/limits.ts";
import type { Caps, Confinement } from "../../../lib/os/confinement.ts";
import type { ProcessHost } from "../../../lib/os/os.ts";
import type { Metrics } from "../../../lib/service/metrics.ts";
import type { AppliedConfig } from "../config/applied-config.ts";
import { canonical, type Recipe } from "../config/recipes.ts";
import type { Monitor } from "../runs/probes/monitor.ts";
import type { Run } from "../runs/run.ts";
import type { RunLimits } from "../runs/runner.ts";
import { UsageCache } from "../runs/usage-cache.ts";
import type { Breach } from "../state/core/entry.ts";
import type { Driver } from "../state/driver.ts";
import type { Journal } from "../state/journal.ts";
import { describeBreach, endsRun } from "./core/breach.ts";
import type { Finding } from "./core/judge.ts";
import { OverallJudge, totalOf, type Uses } from "./core/overall.ts";
import { LimitedRun } from "./limited-run.ts";
import { LimitMetrics, type LimitUsage } from "./metrics.ts";

const SAMPLE_MS = { usual: 500, toConfirm: 100 } as const;
const MAX_WARNINGS = 100;

export interface LimiterDeps {
  readonly host: ProcessHost;
  readonly driver: Driver;
  readonly applied: AppliedConfig;
  readonly journal: Journal;
  readonly service: { readonly metrics: Metrics; readonly signal: AbortSignal };
  readonly isHeartbeatLate: (path: string) => boolean;
  readonly onBreach: (report: BreachReport) => void;
}

/** A breach is reported again, with `isNew` false, at each sample for as long as it lasts. */
export interface BreachReport {
  /** The child; for a worker its pool, and for a run of a job the job. */
  readonly subject: string;
  readonly resource: Breach["resource"];
  readonly run: number;
  readonly isNew: boolean;
  readonly cause: string;
  readonly lastLines: readonly string[];
}

/**
 * The path that a breach is recorded under. Workers and jobs' runs are short-lived, so it is their pool's or their
 * job's.
 */
function subjectOf(path: string): string {
  return /^(?:pools|jobs)\/[^/]+/.exec(path)?.[0] ?? path;
}

function isOurOwn(path: string): boolean {
  return path.startsWith("system/");
}

/** Holds families to their limits and to the overall caps. With none of either, it sets no timer. */
export class Limiter implements RunLimits {
  /** What the system has refused since this supervisor began. Each is in the journal once. */
  readonly warnings = new Set<string>();
  readonly #deps: LimiterDeps;
  readonly #limitedRuns = new Map<number, LimitedRun>();
  readonly #metrics: LimitMetrics;
  readonly #cache: UsageCache;
  readonly #overallJudge = new OverallJudge();
  #overall: Caps = {};
  #timer: NodeJS.Timeout | undefined;

  constructor(deps: LimiterDeps) {
    this.#deps = deps;
    const { driver, host, service } = deps;
    const exists = (path: string): boolean => driver.tree.nodes.has(subjectOf(path));
    this.#metrics = new LimitMetrics(service.metrics, () => this.#usages(), exists);
    this.#cache = new UsageCache(host);
    host.confiner.onRefusal((text) => this.#warn(`Heartwood ${text}`));
    service.signal.addEventListener("abort", () => {
      clearTimeout(this.#timer);
      for (const limited of this.#limitedRuns.values()) limited.leave();
      this.tidy();
    });
  }

  /** The limits that a live run is over, or is held to, now. */
  breachesOf(run: number): Breach[] {
    return this.#limitedRuns.get(run)?.judge.breaches ?? [];
  }

  admit(recipe: Recipe, run: number): Confinement | undefined {
    const { processes: limit } = this.#overall;
    if (limit !== undefined && !isOurOwn(recipe.path)) {
      const measured = totalOf(this.#uses(), "processes");
      if (measured >= limit) {
        const breach: Breach = {
          resource: "processes",
          scope: "overall",
          limit,
          measured,
          response: "refuse",
        };
        this.#tell(recipe.path, run, { breach, isNew: true }, []);
        throw new Error(`there are already ${measured} processes, and isolation.job_objects allows ${limit}`);
      }
    }
    return this.#confinementOf(recipe);
  }

  /** An adopted run has no `confinement` that we know of, and gets one at the next `refresh`. */
  watch(run: Run, monitor: Monitor, confinement?: Confinement): void {
    if (isOurOwn(run.path)) return;
    const { driver, host, isHeartbeatLate } = this.#deps;
    const isLate = (): boolean => monitor.isLate || isHeartbeatLate(run.path);
    this.#limitedRuns.set(run.id, new LimitedRun({ host, clock: driver.clock }, run, confinement, isLate));
    if (confinement) this.#sampleSoon(SAMPLE_MS.usual);
  }

  /** Brings the host in line with the config and each run's recipe. */
  refresh(): void {
    const { applied, host } = this.#deps;
    const { overallCaps } = applied.config;
    const changed = canonical(overallCaps) !== canonical(this.#overall);
    this.#overall = overallCaps;
    host.confiner.setOverall(overallCaps);
    for (const limited of this.#limitedRuns.values())
      limited.confine(this.#confinementOf(limited.run.recipe), changed);
    this.#sampleSoon(0);
  }

  /** Clears away what no live run needs. */
  tidy(): void {
    this.#deps.host.confiner.tidy([...this.#limitedRuns.keys()]);
  }

  /** Lifts the CPU limit of a run that is being stopped. */
  unthrottle(run: number): void {
    this.#limitedRuns.get(run)?.unthrottle();
  }

  finish(run: Run): void {
    const limited = this.#limitedRuns.get(run.id);
    limited?.leave();
    const breach = limited?.isEnding ? undefined : this.#interventionIn(run, limited?.judge.used ?? {});
    if (breach && endsRun(breach)) this.#respond(run, { breach, isNew: true });
    this.#limitedRuns.delete(run.id);
    this.#deps.host.confiner.release(run.id);
  }

  #confinementOf({ path, program }: Recipe): Confinement | undefined {
    const { limits, priority, affinity } = program;
    if (isOurOwn(path) || !(limits || priority || affinity || this.#hasOverallCaps)) return undefined;
    const cores = affinity && coresOf(affinity, this.#deps.host.confiner.cores());
    if (cores?.length === 0)
      this.#warn(
        `Heartwood may use none of the cores ${affinity}, so a child with that affinity runs on any`,
      );
    return {
      caps: limits?.onLimit === "enforce" ? limits.caps : {},
      priority,
      cores: cores?.length ? cores : undefined,
    };
  }

  /** Whether no family is being sampled. */
  get isIdle(): boolean {
    return this.#timer === undefined;
  }

  get #hasOverallCaps(): boolean {
    return this.#overall.memory !== undefined || this.#overall.processes !== undefined;
  }

  #sampleSoon(delayMs: number): void {
    if (this.#deps.service.signal.aborted) return;
    this.#timer ??= setTimeout(() => {
      this.#timer = undefined;
      const limitedRuns = [...this.#limitedRuns.values()].filter(
        (limited) => limited.limits || this.#hasOverallCaps,
      );
      if (limitedRuns.length === 0) return;
      this.#sample(limitedRuns.filter(({ isEnding }) => !isEnding));
      const suspicious =
        this.#overallJudge.isSuspicious || limitedRuns.some(({ judge }) => judge.isSuspicious);
      this.#sampleSoon(suspicious ? SAMPLE_MS.toConfirm : SAMPLE_MS.usual);
    }, delayMs);
  }

  #sample(limitedRuns: readonly LimitedRun[]): void {
    const { driver, host } = this.#deps;
    const atMs = driver.clock.nowMs();
    const heads = limitedRuns.map(({ run }) => run.record);
    const cache = this.#cache.at(heads, this.#limitedRuns, atMs);
    const samples = limitedRuns.flatMap((limited) => {
      const look = cache.get(limited.run.id);
      if (look) limited.members = look.members;
      return look ? { limited, ...look.usage, atMs } : [];
    });
    // Resident memory is quick to read, and on most hosts is an upper bound. So exact memory is measured only above a
    // cap.
    const mayBeOver = (bytes: number, cap: number | undefined): boolean =>
      cap !== undefined && (host.confiner.countsPagedOut || bytes > cap);
    const residentBytes = samples.reduce((sum, { memoryBytes }) => sum + memoryBytes, 0);
    const allInDoubt = mayBeOver(residentBytes, this.#overall.memory);
    const inDoubt = new Set(
      samples.flatMap(({ limited, memoryBytes }) =>
        allInDoubt || mayBeOver(memoryBytes, limited.limits?.caps.memory) ? limited : [],
      ),
    );
    const means = host.confiner.abilities().limits;
    for (const { limited, memoryBytes, ...rest } of samples) {
      const { run, judge, limits, members } = limited;
      const afresh = judge.isSuspicious || this.#overallJudge.isSuspicious;
      const memory = inDoubt.has(limited)
        ? limited.exactMemory(memoryBytes, inDoubt.size, afresh)
        : memoryBytes;
      const sample = { ...rest, memory, processes: members.length };
      const breach = this.#interventionIn(run, judge.used);
      const findings = judge.observe(sample, limits, means);
      if (breach && (endsRun(breach) || findings.length === 0)) findings.unshift(judge.note(breach, atMs));
      for (const finding of findings) if (!limited.isEnding) this.#respond(run, finding);
      limited.throttleIfBusy();
    }
    const verdict = this.#overallJudge.observe(this.#uses(), this.#overall);
    const culprit = verdict && this.#limitedRuns.get(verdict.run);
    if (culprit) this.#respond(culprit.run, { breach: verdict.breach, isNew: true });
  }

  /** What each run uses. Runs that are already being ended are left out, so that one breach never ends two families. */
  #uses(): Uses {
    const staying = [...this.#limitedRuns].filter(([, { isEnding }]) => !isEnding);
    return new Map(staying.map(([id, { judge }]) => [id, { processes: 1, ...judge.used }]));
  }

  #interventionIn(run: Run, used: Caps): Breach | undefined {
    const intervention = this.#deps.host.confiner.intervention(run.id);
    if (!intervention) return undefined;
    const { resource, scope, peak } = intervention;
    const { overallCaps } = this.#deps.applied.config;
    const limit = { run: run.recipe.program.limits?.caps, overall: overallCaps, machine: undefined }[scope]?.[
      resource
    ];
    const isMemory = resource === "memory";
    // The system steps in only when the cap is reached, whatever our last sample said.
    const measured = scope === "overall" ? limit : (peak ?? (isMemory ? limit : undefined) ?? used[resource]);
    return {
      resource,
      scope,
      limit: limit ?? 0,
      measured: measured ?? 0,
      response: isMemory ? "out_of_memory" : "hold",
    };
  }

  #respond(run: Run, finding: Finding): void {
    const { breach } = finding;
    const { path, id } = run;
    this.#tell(path, id, finding, finding.isNew ? run.streams.lastLines : []);
    if (!endsRun(breach)) return;
    const limited = this.#limitedRuns.get(id);
    if (limited) limited.isEnding = true;
    // As a fault, so that it costs the child's budget, and a worker's task an attempt.
    const fault = { kind: "limit", problem: describeBreach(breach) } as const;
    this.#deps.driver.post({ type: "faulted", path, run: id, fault });
    if (breach.response !== "restart") run.kill();
  }

  #tell(path: string, run: number, { breach, isNew }: Finding, lastLines: readonly string[]): void {
    const message = describeBreach(breach);
    if (isNew) {
      this.#deps.journal.record({ kind: "limit", path, run, message, breach });
      this.#metrics.count(path, breach);
    }
    this.#deps.onBreach({
      subject: subjectOf(path),
      resource: breach.resource,
      run,
      isNew,
      cause: `${path} ${message}`,
      lastLines,
    });
  }

  #warn(text: string): void {
    if (this.warnings.has(text) || this.warnings.size >= MAX_WARNINGS) return;
    this.warnings.add(text);
    this.#deps.journal.notice(text);
  }

  #usages(): LimitUsage[] {
    const uses = this.#uses();
    const used = { memory: totalOf(uses, "memory"), processes: totalOf(uses, "processes") };
    return [
      { path: "", caps: this.#overall, used },
      ...[...this.#limitedRuns.values()].flatMap(({ run, limits, judge }) =>
        limits ? { path: run.path, caps: limits.caps, used: judge.used } : [],
      ),
    ];
  }
}
