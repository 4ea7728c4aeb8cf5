import { Notifier } from "../../../lib/async/notifier.ts";
import { sleep } from "../../../lib/async/wait.ts";
import { jobPath, parseJobPath } from "../jobs/paths.ts";
import type { BreachReport } from "../limits/limiter.ts";
import type { TreeReader } from "../state/driver.ts";
import type { Journal } from "../state/journal.ts";
import { type Store, StoredMap } from "../state/store.ts";
import { type Note, originOf, type Tree } from "../tree/model.ts";
import { SUPERVISOR_PATH } from "../tree/scope.ts";
import {
  afterNote,
  byPerson,
  byRecovery,
  EMPTY,
  type FailureLookup,
  FLAPPING,
  type Kind,
  type Resolution,
  review,
  type TroubleHistory,
  withFailure,
  withTrouble,
} from "./core/troubles.ts";

const REVIEW_MS = 250;
/** A failure is among its child's last few events when its trouble is raised. */
const EVENTS_READ = 20;

interface TroublesDeps {
  readonly driver: TreeReader;
  readonly journal: Journal;
  readonly store: Store;
}

export interface TroubleListener {
  /** A trouble of this child has opened, or has happened again. */
  onChange(path: string): void;
  onRecovery(path: string, kind: Kind, resolution: Resolution): void;
}

/** Each child's troubles: the failures that call for an incident. They are stored with the step that raises them, and outlast a shutdown. */
export class Troubles {
  listener: TroubleListener = { onChange() {}, onRecovery() {} };
  readonly #deps: TroublesDeps;
  readonly #histories: StoredMap<TroubleHistory>;
  readonly #changed = new Notifier();
  /** When each child was last seen over a limit. */
  readonly #breachedAtMs = new Map<string, number>();

  constructor(deps: TroublesDeps) {
    this.#deps = deps;
    this.#histories = new StoredMap(deps.store, "troubles");
    for (const path of this.#histories.rows.keys()) this.#breachedAtMs.set(path, deps.driver.clock.nowMs());
  }

  get histories(): ReadonlyMap<string, TroubleHistory> {
    return this.#histories.rows;
  }

  /** Whether no trouble is open, and no child has failed lately. The supervisor's own failures are only counted. */
  get isQuiet(): boolean {
    return !this.#hasChildHistory && this.#get(SUPERVISOR_PATH).troubles.length === 0;
  }

  get #hasChildHistory(): boolean {
    return this.#histories.rows.size > Number(this.#histories.rows.has(SUPERVISOR_PATH));
  }

  /** Opens a trouble that goes on until it is resolved, unless it is open already with this signature. */
  keepOpen(
    path: string,
    kind: Kind,
    cause: string,
    lastLines: readonly string[] = [],
    signature?: string,
  ): void {
    const history = this.#get(path);
    if (history.troubles.some((trouble) => trouble.kind === kind && trouble.signature === signature)) return;
    const run = this.#deps.driver.tree.nextRun;
    this.#put(path, withTrouble(history, { kind, cause, lastLines, run, culprit: path, signature }));
  }

  resolve(path: string, kind: Kind, resolution: Resolution): void {
    const history = this.#get(path);
    const troubles = history.troubles.filter((trouble) => trouble.kind !== kind);
    if (troubles.length === history.troubles.length) return;
    this.listener.onRecovery(path, kind, resolution);
    this.#put(path, { ...history, troubles });
  }

  /** A new supervisor has begun. `failure` says how the last one ended, unless a person asked for this one. */
  onSupervisorStart(failure: string | undefined): void {
    if (failure === undefined) {
      this.resolve(SUPERVISOR_PATH, "flapping", byPerson("it was started afresh"));
      this.#put(SUPERVISOR_PATH, { ...this.#get(SUPERVISOR_PATH), failures: [] });
      return;
    }
    const cause = `${SUPERVISOR_PATH} has been restarted ${FLAPPING.failures} times within an hour, now because ${failure}`;
    const trouble = { cause, lastLines: [], run: 0, culprit: SUPERVISOR_PATH, signature: failure };
    const atMs = this.#deps.driver.clock.nowMs();
    this.#put(
      SUPERVISOR_PATH,
      withFailure(this.#get(SUPERVISOR_PATH), { run: 0, atMs }, 0, () => trouble),
    );
  }

  /** Call it once the notes are in the journal. */
  follow(notes: readonly Note[], tree: Tree): void {
    const { driver, journal } = this.#deps;
    const lookUp: FailureLookup = (path, run) => {
      const entry = journal
        .about(path, null, EVENTS_READ)
        .find((each) => each.kind === "failed" && each.run === run);
      return {
        message: entry?.message ?? "failed",
        lastLines: entry?.lastLines ?? [],
        fault: entry?.cause,
        exit: entry?.exit,
      };
    };
    for (const note of notes) {
      const job = parseJobPath(note.path);
      if (job && note.kind === "exited") this.#onJobSuccess(jobPath(job.name), note.run);
      // A job's runs are judged by their job, however many of them fail.
      if (job) continue;
      const node = tree.nodes.get(note.path);
      if (node)
        this.#put(note.path, afterNote(this.#get(note.path), note, node, driver.clock.nowMs(), lookUp));
      if (note.kind !== "failed" || note.failure.fault.kind !== "gave_up") continue;
      // These failures have spent a supervisor's budget, so they are its trouble and not the child's too.
      const { path } = originOf(note.failure);
      this.#put(path, { ...this.#get(path), failures: [] });
    }
  }

  /** Looks for recoveries for as long as there is anything to recover from. */
  async watch(signal: AbortSignal): Promise<void> {
    const { driver, store } = this.#deps;
    // The supervisor's own history is kept by `onSupervisorStart` and `resolve`.
    while (await this.#changed.until(() => this.#hasChildHistory, signal)) {
      await sleep(REVIEW_MS, signal);
      if (signal.aborted) return;
      const nowMs = driver.clock.nowMs();
      for (const [path, before] of this.#histories.rows) {
        if (path === SUPERVISOR_PATH) continue;
        const { history, recoveries } = review(
          before,
          driver.tree,
          path,
          nowMs,
          nowMs - (this.#breachedAtMs.get(path) ?? 0),
        );
        for (const recovery of recoveries) this.listener.onRecovery(path, recovery.kind, recovery);
        this.#put(path, history);
      }
      // A recovery is stored before it is reported, or the next supervisor would open the incident again.
      if (!this.#histories.isEmpty()) store.save();
    }
  }

  onBreach({ subject, isNew, run, cause, lastLines, resource }: BreachReport): void {
    const trouble = {
      kind: "limit_breached",
      run,
      cause,
      lastLines,
      culprit: subject,
      signature: resource,
    } as const;
    if (isNew) this.#put(subject, withTrouble(this.#get(subject), trouble));
    if (this.#histories.rows.has(subject)) this.#breachedAtMs.set(subject, this.#deps.driver.clock.nowMs());
  }

  /** Resolves a job's breach of a limit. The troubles of its runs are kept with the job, and not here. */
  #onJobSuccess(path: string, run: number): void {
    if (this.#get(path).troubles.some((trouble) => trouble.kind === "limit_breached" && trouble.run < run))
      this.resolve(path, "limit_breached", byRecovery("a later run succeeded within its limits"));
  }

  #get(path: string): TroubleHistory {
    return this.#histories.rows.get(path) ?? EMPTY;
  }

  #put(path: string, history: TroubleHistory): void {
    const before = this.#get(path);
    if (history === before) return;
    const isEmpty = history.troubles.length === 0 && history.failures.length === 0;
    if (isEmpty) this.#breachedAtMs.delete(path);
    this.#histories.set(path, isEmpty ? undefined : history);
    if (history.troubles.length > 0 && history.troubles !== before.troubles) this.listener.onChange(path);
    this.#changed.notifySoon();
  }
}
