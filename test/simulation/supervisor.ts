// One life of the supervisor: the real tree, driven as the driver and the runner drive it.
import { ok } from "node:assert/strict";
import { SteadyClock } from "../../lib/clock.ts";
import { isLive, isUp } from "../../services/supervisor/tree/model.ts";
import { nextDeadlineMs } from "../../services/supervisor/tree/step.ts";
import { SERVICES } from "./services.ts";

export class Supervisor {
  alive = true;
  frozenUntilMs = 0;
  tree;
  /** Processes by run id. */
  readonly runs = new Map();
  /** The paths that a client is attached to. */
  readonly claims = new Set<string>();
  readonly #world;
  readonly #clock: SteadyClock;
  #queue = [];
  #timer = { alive: false };

  constructor(world) {
    const { disk, timeline } = world;
    this.#world = world;
    this.#clock = new SteadyClock(disk.clockMs, () => timeline.nowMs);
    const nodes = new Map([...disk.nodes].map(([path, json]) => [path, JSON.parse(json)]));
    this.tree = { nodes, nextRun: disk.nextRun };
  }

  start(): void {
    const { applied, disk, machine, timeline } = this.#world;
    timeline.every(1000, this, () => this.#clock.nowMs());
    for (const [path, { spec, phase }] of this.tree.nodes) {
      if (spec.kind !== "process" || !isLive(phase)) continue;
      const { run } = phase;
      const process = machine.families.get(path);
      if (disk.records.get(path) !== run) this.post({ type: "lost", path, run });
      else if (process?.alive) this.runs.set(run, process);
      else this.post({ type: "ended", path, run, exit: { kind: "unknown" } });
    }
    for (const process of machine.families.values()) {
      if (!this.runs.has(process.run)) machine.sweep(process);
      else if (process.started && process.program?.ready.kind !== "heartbeat") this.onReady(process);
    }
    const plan = applied.topPlan(SERVICES);
    this.#queue.unshift({ type: "recovered" }, { type: "configure", plan, what: "the supervisor started" });
    this.dispatch();
    if (disk.shutdown) this.shutDown();
  }

  die(): void {
    if (!this.alive) return;
    const { random, timeline } = this.#world;
    this.alive = false;
    this.#world.record("the supervisor dies");
    timeline.after(random.between(50, random.pick([300, 6000])), this.#world.machine, () =>
      this.#world.startSupervisor(),
    );
  }

  shutDown(): void {
    if (!this.alive) return;
    this.#world.disk.shutdown = true;
    this.dispatch({ type: "shutdown", what: "`down` was asked for" });
  }

  onReady({ path, run }): void {
    this.post({ type: "ready", path, run });
  }

  onGone(process): void {
    const { path, run, exit } = process;
    this.#world.machine.sweep(process);
    this.runs.delete(run);
    this.post({ type: "ended", path, run, exit });
    if (process.claimed && this.claims.delete(path))
      this.post({ type: "detach", path, what: "its run ended" });
  }

  onVerdict({ run, level, heard, allowedMs }): void {
    const process = this.runs.get(run);
    if (!process) return;
    if (heard && process.program.ready.kind === "heartbeat") this.onReady(process);
    if (level !== "critical") return;
    ok(process.hung || !process.alive, `${process.path} is healthy, and was judged silent`);
    const ready = this.tree.nodes.get(process.path).phase.kind === "running";
    const fault = { kind: heard || ready ? "silent" : "not_ready", timeoutMs: allowedMs };
    this.post({ type: "faulted", path: process.path, run, fault });
  }

  post(event): void {
    const { random, timeline, stormy } = this.#world;
    this.#queue.push(event);
    timeline.after(random.between(0, 3), this, () => this.#queue.length > 0 && this.dispatch());
    if (stormy && "run" in event && random.chance(0.05))
      timeline.after(random.between(0, 5000), this, () => this.post(event));
  }

  dispatch(...events): void {
    const { checks, disk, services, timeline } = this.#world;
    const batch = [...this.#queue.splice(0), ...events];
    if (this.#diesHere()) return;
    const moment = { nowMs: this.#clock.nowMs(), wallMs: timeline.nowMs };
    const { tree, effects, changed } = checks.step(this.tree, batch, moment, (report) =>
      services.grant(report),
    );
    this.tree = tree;
    for (const path of changed) {
      if (tree.nodes.has(path)) disk.nodes.set(path, JSON.stringify(tree.nodes.get(path)));
      else disk.nodes.delete(path);
    }
    if (changed.size > 0) Object.assign(disk, { nextRun: tree.nextRun, clockMs: moment.nowMs });
    for (const effect of effects)
      if (!this.#diesHere(effect.type === "give_up" ? 0.3 : undefined)) this.#carryOut(effect);
    if (!this.alive) return;
    services.tellWatches(this);
    this.#arm();
  }

  #arm(): void {
    const deadlineMs = nextDeadlineMs(this.tree);
    const timer = { alive: true };
    this.#timer.alive = false;
    this.#timer = timer;
    if (deadlineMs === null) return;
    const delayMs = Math.max(deadlineMs - this.#clock.nowMs(), 1);
    this.#world.timeline.after(delayMs, this, () => timer.alive && this.post({ type: "tick" }));
  }

  #diesHere(probability = 0.002): boolean {
    if (this.#world.stormy && this.#world.random.chance(probability)) this.die();
    return !this.alive;
  }

  #carryOut({ type, path, run, report }): void {
    if (type === "spawn") this.#spawn(path, run);
    if (type === "stop") this.runs.get(run)?.stop();
    if (type === "report") this.#world.services.report(this, report);
    if (type === "give_up") this.#world.timeline.after(0, this, () => this.shutDown());
  }

  #spawn(path: string, run: number) {
    const { applied, disk, machine } = this.#world;
    const phase = this.tree.nodes.get(path)?.phase;
    if (!phase || !isUp(phase)) return this.post({ type: "lost", path, run });
    const program = applied.child(path);
    ok(
      program?.kind === "program" || SERVICES.includes(path),
      `${path} was spawned, and is not in the config`,
    );
    const process = machine.spawn(path, run, program);
    if (!process) {
      this.post({ type: "spawn_failed", path, run, problem: "no such command" });
      if (this.claims.delete(path)) this.post({ type: "detach", path, what: "its run ended" });
    } else if (!this.#diesHere()) {
      process.claimed = this.claims.has(path);
      disk.records.set(path, run);
      this.runs.set(run, process);
    }
  }
}
