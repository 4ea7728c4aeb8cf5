// One life of the supervisor: the real tree, driven as the driver and the runner drive it.

import { ok } from "node:assert/strict";
import { SteadyClock } from "../../lib/clock.ts";
import { problemsOf } from "../../services/supervisor/problems/core/rules.ts";
import { afterNote, EMPTY, review } from "../../services/supervisor/problems/core/troubles.ts";
import { originOf, runsOf } from "../../services/supervisor/tree/model.ts";
import { Nodes } from "../../services/supervisor/tree/nodes.ts";
import { nextDeadlineMs } from "../../services/supervisor/tree/step.ts";
import { viewTree } from "../../services/supervisor/tree/view.ts";
import { describeNote } from "../../services/supervisor/tree/wording.ts";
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
    const nodes = new Nodes([...disk.nodes].map(([path, json]) => [path, JSON.parse(json)]));
    this.tree = { nodes, nextRun: disk.nextRun };
  }

  start(): void {
    const { applied, disk, machine, timeline } = this.#world;
    timeline.every(1000, this, () => this.#review());
    timeline.every(1000, this, () => this.enforceSpending());
    for (const [path, node] of this.tree.nodes) {
      for (const { run } of node.spec.kind === "process" ? runsOf(node) : []) {
        const process = machine.families.get(run);
        if (!disk.records.has(run)) this.post({ type: "lost", path, run });
        else if (process?.alive) this.runs.set(run, process);
        else this.post({ type: "ended", path, run, exit: { kind: "unknown" } });
      }
    }
    for (const process of machine.families.values()) {
      if (!this.runs.has(process.run)) machine.sweep(process);
      else if (process.started && process.program?.ready.kind !== "heartbeat") this.onReady(process);
    }
    const plan = applied.topPlan(SERVICES);
    this.#queue.unshift(
      { type: "recovered" },
      { type: "configure", plan, what: "the supervisor started" },
      ...this.#world.spending.events(this.tree),
    );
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

  enforceSpending(): void {
    const events = this.#world.spending.events(this.tree);
    if (events.length > 0) this.dispatch(...events);
  }

  /** What `check` lists. The simulation has no pools, jobs, sinks or limits on resources. */
  problems() {
    const { disk, machine } = this.#world;
    const { tree } = this;
    const nowMs = this.#clock.nowMs();
    const ask = (name: string, value) => {
      const [process] = machine.at(`system/${name}`);
      return process?.alive && process.started ? { value } : { failure: "does not answer" };
    };
    return problemsOf({
      tree,
      views: viewTree(tree, nowMs),
      histories: disk.histories,
      runAt: () => ({}),
      survivors: [],
      nowMs,
      wallMs: this.#world.timeline.nowMs,
      isShuttingDown: disk.shutdown,
      storage: [],
      dormant: new Map(),
      jobs: new Map(),
      spending: this.#world.spending.findings,
      pools: { value: [] },
      sinks: ask("restart-manager", { sinks: [], storeProblem: "" }),
      sweep: ask("heartbeat-collector", { components: [], gaps: [], isStalled: false, deadmanProblems: [] }),
      gateway: ask("gateway", {}),
    });
  }

  /** What the tree has of a run, unless that is stopping or over. */
  upRun({ path, run }) {
    const node = this.tree.nodes.get(path);
    return node && runsOf(node).find((each) => each.run === run && each.kind !== "stopping");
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
    const ready = this.upRun(process)?.readyAtMs != null;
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
    for (const { note } of effects) if (note) this.#remember(note, moment.nowMs);
    for (const effect of effects)
      if (!this.#diesHere(effect.type === "give_up" ? 0.3 : undefined)) this.#carryOut(effect);
    if (!this.alive) return;
    services.tellWatches(this);
    this.#arm();
  }

  #remember(note, nowMs: number): void {
    const { histories } = this.#world.disk;
    const node = this.tree.nodes.get(note.path);
    const witness = () => ({ message: describeNote(note), lastLines: [] });
    if (node)
      histories.set(note.path, afterNote(histories.get(note.path) ?? EMPTY, note, node, nowMs, witness));
    if (note.kind !== "failed" || note.failure.fault.kind !== "gave_up") return;
    const { path } = originOf(note.failure);
    histories.set(path, { ...(histories.get(path) ?? EMPTY), failures: [] });
  }

  #review(): void {
    const { histories } = this.#world.disk;
    const nowMs = this.#clock.nowMs();
    for (const [path, before] of histories) {
      const { history } = review(before, this.tree, path, nowMs);
      if (history.troubles.length + history.failures.length === 0) histories.delete(path);
      else histories.set(path, history);
    }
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
    const phase = this.upRun({ path, run });
    if (!phase) return this.post({ type: "lost", path, run });
    // A replica that a roll has yet to reach starts as it did before.
    const { spec } = this.tree.nodes.get(path);
    const key = `${path} ${phase.definition}`;
    if (phase.definition === spec.definition) disk.programs.set(key, applied.child(path));
    const program = disk.programs.get(key);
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
      disk.records.add(run);
      this.runs.set(run, process);
    }
  }
}
