import { randomUUID } from "node:crypto";
import { messageOf } from "../../../lib/errors.ts";
import { taskOfLease } from "../../../lib/tasks/id.ts";
import { dispositionOf, type Ending, unseenDeath } from "../core/attempts.ts";
import { Autoscaler } from "../core/autoscaler.ts";
import { assignTasks, type Backlog, type Capacity } from "../core/dispatch.ts";
import { type Effect, type LeasedAttempt, Leases, type Worker } from "../core/leases.ts";
import type { Settings } from "../core/settings.ts";
import { type ProcessStatus, WorkerSet } from "../core/workers.ts";
import { type Claim, type Counts, type Lease, type OpenLease, startable } from "../store/store.ts";
import { CheckpointWriter } from "./checkpoint-writer.ts";
import { FlowControl } from "./flow-control.ts";
import { Outbox } from "./outbox.ts";
import {
  type PoolContext,
  type Progress,
  type WorkerReport,
  type WorkerStream,
  workerWithId,
} from "./ports.ts";
import { type Entry, Recorder } from "./recorder.ts";
import { WorkerStreams } from "./streams.ts";
import { Ticker } from "./ticker.ts";

const BUSY_TICK_MS = 50;
const IDLE_TICK_MS = 1000;
/** The supervisor starts a worker within this time, unless something holds the pools back. */
const SPAWN_MS = 1500;

/**
 * A step that is under way, and what has happened since it began. If a worker has returned a lease meanwhile, the step
 * gives back what it has claimed, so that no later task starts before the returned one.
 */
type Step = { kind: "reading" | "claiming"; since: "nothing" | "woken" | "lease_returned" };
type Loop = { readonly kind: "idle" } | Step;

/** Runs one pool: feeds events to the cores, and carries out what they decide. */
export class Pool {
  readonly name: string;
  readonly workers = new WorkerSet(randomUUID);
  readonly #context: PoolContext;
  readonly #leases: Leases;
  readonly #recorder: Recorder;
  readonly #streams: WorkerStreams;
  readonly #flow: FlowControl;
  readonly #checkpoints: CheckpointWriter;
  /** Whether it was paused when the last pool-manager ended. */
  readonly #wasPaused: boolean;
  readonly #progress = new Map<string, Progress>();
  readonly #closed = new AbortController();
  readonly #ticker = new Ticker(() => this.#tick());
  readonly #autoscaler: Autoscaler;
  /**
   * Why each worker ended, for those that end before the store has said which leases an earlier pool-manager left.
   * It is undefined from then on.
   */
  #exits: Map<string, string | undefined> | undefined = new Map();
  #mode: "leasing" | "paused" = "leasing";
  #loop: Loop = { kind: "idle" };
  #toldRevision = 0;
  /** Counts the updates, and the one whose `max_per_group` the store was last given. */
  readonly #updates = { latest: 0, applied: -1 };
  #claimProblem: string | undefined;
  #connections = 0;

  /** It takes over the workers of an earlier pool-manager. Follow it with `update`. */
  constructor(name: string, settings: Settings, context: PoolContext, statuses: readonly ProcessStatus[]) {
    this.workers.adopt(statuses, this.#ticker.now());
    this.#autoscaler = new Autoscaler(statuses.length, this.#ticker.now());
    this.name = name;
    this.#context = context;
    this.#leases = new Leases(settings, (effect) => this.#carryOut(effect));
    this.#streams = new WorkerStreams(this.workers, this.#leases);
    this.#flow = new FlowControl(name, context.records, this.#ticker.now());
    this.#checkpoints = new CheckpointWriter(context.store, this.#closed.signal);
    this.#wasPaused = context.records.get(name).wasPaused === true;
    this.#recorder = new Recorder(context.store, this.#closed.signal, (entries, applied) =>
      this.#onRecorded(entries, applied),
    );
  }

  get settings(): Settings {
    return this.#leases.settings;
  }

  /** Whether no task is running and every outcome is stored. */
  get isDrained(): boolean {
    const mayGainLeases = this.isRestored ? this.#loop.kind === "claiming" : this.#loop.kind !== "idle";
    return !mayGainLeases && this.#leases.active() === 0 && this.#recorder.isIdle;
  }

  /** Whether it has read its open leases from the store. Before that it would not know a worker's, so none may connect. */
  get isRestored(): boolean {
    return this.#exits === undefined;
  }

  /** Whether a task that is queued would be started here, or a worker for it. */
  get hasWorkers(): boolean {
    return this.#mode === "leasing" && (this.settings.spawns || this.#streams.all.length > 0);
  }

  status() {
    const capacities = this.#streams.all.map((stream) => this.#streams.capacityOf(stream));
    const capacity = capacities.reduce((sum, each) => sum + each, 0);
    return {
      paused: this.#mode === "paused",
      running: this.#leases.active(),
      streams: capacities.length,
      /** How many streams have ever opened. */
      connections: this.#connections,
      workers: this.settings.type === "thread" ? capacity : capacities.length,
      wantedWorkers: this.#streams.wantedWorkers,
      capacity,
      storeProblem: this.#recorder.problem ?? this.#claimProblem,
      awaitsSupervisor: this.workers.isUnspawned(SPAWN_MS, this.#ticker.now()),
      ...this.#flow.status(this.#ticker.now()),
    };
  }

  isConnected(worker: string): boolean {
    return this.#streams.get(worker) !== undefined;
  }

  progressOf(taskId: string): Progress | undefined {
    return this.#progress.get(taskId);
  }

  /** A paused pool leases nothing, and lets each worker go once it is idle. */
  update(settings: Settings, paused: boolean, statuses: readonly ProcessStatus[]): void {
    const nowMs = this.#ticker.now();
    const failure = this.workers.startFailure;
    this.#leases.settings = settings;
    this.#mode = paused ? "paused" : "leasing";
    this.#updates.latest += 1;
    if (settings.breakerFailures === 0) this.#flow.closeBreaker();
    this.#context.records.update(this.name, { wasPaused: paused });
    void this.#context.records.save(this.name);
    for (const { worker, reason } of this.workers.observe(statuses, nowMs)) {
      this.#closeStream(worker);
      this.#exits?.set(worker, reason);
      this.#leases.lose(worker, reason, nowMs);
    }
    const { startFailure } = this.workers;
    if (startFailure !== undefined && startFailure !== failure)
      this.#context.events.startFailed(this.name, startFailure);
    this.wake();
  }

  /** A worker's new stream replaces its old one. Give its first report at once. */
  connect(worker: Worker, heldLeases: readonly string[]): WorkerStream {
    this.#closeStream(worker.id);
    const outbox = new Outbox(() => this.wake());
    const stream = { worker, outbox, offered: Number.POSITIVE_INFINITY, ahead: 0, aheadPriority: undefined };
    this.#streams.add(stream);
    this.#connections += 1;
    const nowMs = this.#ticker.now();
    this.workers.setConnected(worker.id, true, nowMs);
    this.#leases.connect(worker, new Set(heldLeases.filter((lease) => !this.#recorder.has(lease))), nowMs);
    return stream;
  }

  receive(stream: WorkerStream, { outcomes, progress, checkpoints, capacity, ahead }: WorkerReport): void {
    const { id } = stream.worker;
    const nowMs = this.#ticker.now();
    stream.offered = capacity ?? stream.offered;
    const runsOne = this.settings.type !== "thread" && this.#streams.capacityOf(stream) === 1;
    stream.ahead = runsOne ? (ahead ?? stream.ahead) : 0;
    this.#leases.heardFrom(id);
    for (const { lease, fraction, message } of progress) {
      const leased = this.#leases.attemptOf(id, lease);
      if (!leased) continue;
      this.#progress.set(leased.taskId, { fraction, message });
      this.#context.events.progressed(leased.taskId);
    }
    for (const checkpoint of checkpoints) {
      const { lease } = checkpoint;
      const answer = (refusal: string): void => stream.outbox.saved(lease, refusal);
      const isGranted = (): boolean => this.#leases.attemptOf(id, lease) !== undefined;
      if ("refusal" in checkpoint) answer(checkpoint.refusal);
      else this.#checkpoints.write(lease, { value: checkpoint.value, isGranted, answer });
    }
    for (const { lease, ending } of outcomes) {
      if (ending.kind === "returned" && this.#leases.attemptOf(id, lease)) this.workers.countTasks(id, -1);
      const isRepeat = !this.#leases.holds(id, lease) && this.#recorder.has(lease);
      if (!isRepeat) this.#leases.report(id, lease, ending, nowMs);
    }
    // A worker with plenty ahead needs nothing yet, and its outcomes can be stored together.
    if (!this.#streams.hasEnoughAhead(stream)) this.wake();
  }

  /** Recalls the leases that would otherwise start before a waiting task of this priority. */
  recallBelow(priority: number): void {
    this.#streams.recallBelow(priority);
  }

  disconnect(stream: WorkerStream): void {
    const { id } = stream.worker;
    if (this.#streams.get(id) !== stream) return;
    this.#closeStream(id);
    this.workers.setConnected(id, false, this.#ticker.now());
    this.#leases.disconnect(id, this.#ticker.now());
    this.wake();
  }

  /** Stops an attempt that the store no longer counts, by the id of its task or its lease. */
  revoke(id: string): void {
    for (const task of [id, taskOfLease(id)]) this.#progress.delete(task);
    this.#leases.revoke(id, this.#ticker.now());
    this.wake();
  }

  /** The tasks that may still be running here after an abort. */
  stopping(): string[] {
    return this.#leases.stopping();
  }

  /** Ends the leases that vanished together with their host. One of their tasks may have brought it down. */
  settleOrphans(leases: readonly OpenLease[]): void {
    const death = unseenDeath(leases, "went down with its host");
    for (const lease of leases)
      if (!this.#recorder.has(lease.id)) this.#record(lease.worker, lease, death(lease), 0);
  }

  /** Schedules a step. Calls that come together share one. */
  wake(): void {
    if (this.#loop.kind === "idle") void this.#run();
    else if (this.#loop.since === "nothing") this.#loop.since = "woken";
  }

  close(): void {
    this.#closed.abort();
    this.#ticker.stop();
    for (const { outbox } of this.#streams.all) outbox.close();
  }

  #tick(): void {
    if (this.#context.isCutOff())
      this.workers.partitionedAtMs = this.#leases.partitionedAtMs = this.#ticker.now();
    this.#leases.tick(this.#ticker.now());
    this.wake();
  }

  async #run(): Promise<void> {
    while (!this.#closed.signal.aborted) {
      const step: Step = { kind: "reading", since: "nothing" };
      this.#loop = step;
      try {
        await this.#step(step);
        this.#claimProblem = undefined;
      } catch (error) {
        this.#claimProblem = messageOf(error);
        break;
      }
      if (step.since === "nothing") break;
      // A shared queue can wake the pool during every step, and then this loop never ends.
      this.#afterStep();
    }
    this.#loop = { kind: "idle" };
    this.#afterStep();
  }

  #afterStep(): void {
    if (this.#closed.signal.aborted) return;
    const busy = this.#leases.active() > 0 || this.workers.startFailure !== undefined;
    const idleMs = Math.max(Math.min(IDLE_TICK_MS, this.settings.scaleIntervalMs), BUSY_TICK_MS);
    this.#ticker.within(busy ? BUSY_TICK_MS : idleMs);
    if (this.#mode === "paused") this.#context.events.changed();
  }

  async #step(step: Step): Promise<void> {
    // Waiting first lets all that one event has caused be recorded together.
    await undefined;
    this.#recorder.flush();
    if (step.since === "lease_returned") step.since = "woken";
    const { store } = this.#context;
    let counts: Counts | undefined;
    let backlog: Backlog = { queued: 0, isolated: 0 };
    try {
      if (!this.isRestored) this.#restore(await store.openLeases(this.name));
      const update = this.#updates.latest;
      if (this.#updates.applied !== update) await store.limitGroups(this.name, this.settings.maxPerGroup);
      this.#updates.applied = update;
      counts = await store.counts(this.name);
      const all = { queued: counts.isolated + startable(counts), isolated: counts.isolated };
      backlog =
        all.queued > 0 && this.#flow.isLimiting(this.settings, this.#ticker.now())
          ? await this.#admit(all)
          : all;
    } finally {
      // Workers must be replaced and stopped even while the store is out of reach.
      if (this.isRestored || this.#mode === "paused") this.#scale(backlog);
    }
    if (backlog.queued === 0 || this.#recorder.isBehind) return;
    step.kind = "claiming";
    const claims = this.#planClaims(backlog, counts).map((claim) =>
      this.#claim(claim, startable(counts), step),
    );
    for (const claim of await Promise.allSettled(claims)) if (claim.status === "rejected") throw claim.reason;
  }

  /** The part of a backlog that may start now. */
  async #admit({ queued, isolated }: Backlog): Promise<Backlog> {
    const { rate } = this.settings;
    const ofRate = rate && (await this.#context.store.allowance(this.name, rate));
    const nowMs = this.#ticker.now();
    const { breaker } = this.#flow;
    // A trial that is cancelled has no ending.
    if (breaker.trial !== undefined && !this.#leases.isGranted(breaker.trial)) breaker.trialEnded(nowMs);
    const { room, waitMs } = this.#flow.admit(queued, this.#leases.active(), ofRate, nowMs);
    if (room < queued && waitMs > 0) this.#ticker.within(Math.min(waitMs, IDLE_TICK_MS));
    return { queued: room, isolated: Math.min(isolated, room) };
  }

  #planClaims(backlog: Backlog, counts: Counts): Claim[] {
    const { rate } = this.settings;
    const { breaker } = this.#flow;
    const capacities = this.#streams.all.flatMap((stream) => this.#spareCapacity(stream) ?? []);
    if (!breaker.open) return assignTasks(capacities, backlog).map((assignment) => ({ ...assignment, rate }));
    const [emptiest] = capacities.filter(({ free }) => free > 0).sort((a, b) => a.load - b.load);
    if (!emptiest || breaker.waitMs(this.#ticker.now()) > 0) return [];
    const position = breaker.nextPosition(counts.queued + counts.delayed + counts.running);
    return [{ worker: emptiest.worker, count: 1, isolated: startable(counts) === 0, rate, position }];
  }

  #restore(leases: readonly OpenLease[]): void {
    const nowMs = this.#ticker.now();
    const isGone = ({ worker }: OpenLease): boolean =>
      workerWithId(worker).spawned && !this.workers.has(worker);
    // A worker that went with no word, while the pool was at work, went down with this host.
    const hasVanished = (lease: OpenLease): boolean =>
      !this.#wasPaused && isGone(lease) && this.#exits?.get(lease.worker) === undefined;
    this.settleOrphans(leases.filter(hasVanished));
    const others = leases.filter((lease) => !hasVanished(lease));
    for (const lease of others) {
      const ranMs = Math.max(Date.now() - lease.startedAtMs, 0);
      this.#leases.restore(workerWithId(lease.worker), lease, nowMs, ranMs);
      this.#flow.breaker.trialStarted(lease.id);
    }
    for (const { worker } of others.filter(isGone))
      this.#leases.lose(worker, this.#exits?.get(worker), nowMs);
    this.#exits = undefined;
    this.#context.events.changed();
  }

  #scale(backlog: Backlog): void {
    const { settings } = this;
    const nowMs = this.#ticker.now();
    const isolating = this.#streams.all.filter(({ worker }) => this.#leases.isolating(worker.id)).length;
    const demand = {
      running: this.#leases.active(),
      queued: backlog.queued,
      isolated: backlog.isolated + isolating,
    };
    this.#streams.wantedWorkers =
      this.#mode === "paused" ? 0 : this.#autoscaler.update(demand, settings, nowMs);
    this.workers.adjust(
      this.#streams.wantedWorkers,
      settings,
      (worker) => this.#leases.active(worker),
      nowMs,
    );
    if (this.workers.revision !== this.#toldRevision) this.#context.events.changed();
    this.#toldRevision = this.workers.revision;
    if (settings.type === "thread" && this.#mode === "leasing") this.#streams.planThreads();
    this.#streams.retireOutsideWorkers((worker) => this.#recorder.awaits(worker));
  }

  #spareCapacity(stream: WorkerStream): Capacity | undefined {
    const capacity = this.#mode === "paused" ? undefined : this.#streams.spareCapacityOf(stream);
    const isAheadRefused = capacity?.ahead && this.#flow.isLimiting(this.settings, this.#ticker.now());
    return isAheadRefused ? { ...capacity, ahead: 0 } : capacity;
  }

  async #claim(claim: Claim, startable: number, step: Step): Promise<void> {
    const { worker } = claim;
    const leases = this.#withoutDeferred(
      worker,
      await this.#context.store.claim(this.name, claim),
      startable,
    );
    if (leases[0] && !claim.isolated) this.recallBelow(leases[0].priority);
    // The worker may have gone, or changed its mind, while the store was at work.
    const stream = this.#streams.get(worker);
    const { free = 0, ahead = 0 } = (stream && this.#spareCapacity(stream)) ?? {};
    const sent = leases.slice(0, step.since === "lease_returned" ? 0 : free + ahead);
    for (const leased of leases.slice(sent.length)) this.#settle(worker, leased, { kind: "returned" }, 0);
    if (!stream || sent.length === 0) return;
    const nowMs = this.#ticker.now();
    for (const [index, { id, taskId, attempt, isolation, suspected, postponedAtMs }] of sent.entries()) {
      this.#leases.grant(
        stream.worker,
        { id, taskId, attempt, isolation, suspected, postponedAtMs },
        nowMs,
        index >= free,
      );
      if (claim.position !== undefined) this.#flow.breaker.trialStarted(id);
    }
    stream.aheadPriority = sent.length > free ? sent.at(-1)?.priority : undefined;
    this.workers.countTasks(worker, sent.length);
    stream.outbox.lease(sent, free);
    this.#ticker.within(BUSY_TICK_MS);
    this.#context.events.leased(this.name, sent);
  }

  /** Gives back each task whose aborted copy may still be running, or whose last attempt the breaker would spare. */
  #withoutDeferred(worker: string, leases: readonly Lease[], startable: number): Lease[] {
    const stopping = new Set(this.#leases.stopping());
    return leases.filter((lease) => {
      const isSpared =
        lease.attempt >= this.settings.maxAttempts && this.#flow.breaker.shouldSpare(lease.taskId, startable);
      if (!isSpared && !(stopping.size > 0 && stopping.has(lease.taskId))) return true;
      this.#record(worker, lease, { kind: "deferred" }, 0);
      return false;
    });
  }

  #closeStream(worker: string): void {
    const unsent = this.#streams.get(worker)?.outbox.close() ?? [];
    this.#streams.delete(worker);
    for (const { id } of unsent) this.#leases.report(worker, id, { kind: "interrupted" }, this.#ticker.now());
  }

  #carryOut(effect: Effect): void {
    const { worker } = effect;
    const stream = this.#streams.get(worker);
    if (effect.kind === "settle") this.#settle(worker, effect.leased, effect.ending, effect.ranMs);
    else if (effect.kind === "abort") stream?.outbox.abort(effect.lease);
    else if (effect.kind === "forget") stream?.outbox.receipt(effect.lease);
    else if (effect.kind === "recall") stream && this.#streams.recall(stream);
    else if (effect.kind === "retire") this.workers.markStuck(worker);
    else if (workerWithId(worker).spawned) this.workers.kill(worker);
    else this.#closeStream(worker);
  }

  #settle(worker: string, leased: LeasedAttempt, ending: Ending, ranMs: number): void {
    if (ending.kind === "returned" && this.#loop.kind !== "idle") this.#loop.since = "lease_returned";
    if (this.#progress.size > 0) this.#progress.delete(leased.taskId);
    this.#record(worker, leased, ending, ranMs);
    if (ending.kind === "succeeded") {
      this.#flow.succeeded();
      return;
    }
    const nowMs = this.#ticker.now();
    const stillRunning = ending.kind === "postponed" ? this.#leases.active() : 0;
    this.#flow.observe(leased, ending, stillRunning, this.settings, nowMs);
    if (this.#flow.breaker.trial === leased.id) this.#flow.breaker.trialEnded(nowMs);
    if (this.#flow.isLimiting(this.settings, nowMs)) this.recallBelow(Number.POSITIVE_INFINITY);
  }

  #record(worker: string, leased: LeasedAttempt, ending: Ending, ranMs: number): void {
    const disposition =
      ending.kind === "succeeded"
        ? ending
        : dispositionOf(ending, leased, this.settings, {
            wallMs: Date.now(),
            random: Math.random(),
            failuresAreFree: this.#flow.breaker.failuresAreFree(this.#ticker.now()),
          });
    this.#recorder.record({ lease: leased.id, taskId: leased.taskId, disposition, ending, ranMs, worker });
  }

  #onRecorded(entries: readonly Entry[], applied: readonly boolean[]): void {
    for (const [index, entry] of entries.entries()) {
      this.#streams.get(entry.worker)?.outbox.receipt(entry.lease);
      if (applied[index]) this.#context.events.recorded(this.name, entry);
    }
    this.wake();
  }
}
