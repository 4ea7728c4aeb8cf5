// Fake processes. They crash, hang, start slowly and fail to spawn only while the world is stormy, or they are broken.
import { ok } from "node:assert/strict";
import { BAD_COMMAND, FATAL_CODE } from "./configs.ts";

const BUSY_MS = 6000;
const EXITS = [
  { kind: "code", code: 0 },
  { kind: "code", code: 1 },
  { kind: "code", code: 1 },
  { kind: "code", code: FATAL_CODE },
  { kind: "signal", signal: "SIGSEGV" },
  { kind: "signal", signal: "SIGKILL" },
];

/** The ways in which each run of a broken program fails. */
export const DEFECTS = ["cannot start", "exits at once", "exits later", "hangs"] as const;

export class Process {
  alive = true;
  frozenUntilMs = 0;
  /** It has done what makes it ready, and beats from then on unless it hangs. */
  started = false;
  hung = false;
  stopping = false;
  exit;
  readonly path: string;
  readonly run: number;
  /** Undefined for Heartwood's own services. */
  readonly program;
  readonly spawnedAtMs: number;
  defect: (typeof DEFECTS)[number] | undefined;
  readonly #world;
  #quietUntilMs = 0;

  constructor(world, path: string, run: number, program) {
    this.#world = world;
    this.path = path;
    this.run = run;
    this.program = program;
    const { random, timeline, stormy } = world;
    this.spawnedAtMs = timeline.nowMs;
    const atOnce = program?.ready.kind === "spawn";
    this.hung = Boolean(program) && !atOnce && stormy && random.chance(0.08);
    if (!this.hung)
      timeline.after(atOnce ? 0 : random.between(1, random.pick([50, 1500])), this, () => this.#start());
    if (program && stormy && random.chance(0.2))
      timeline.after(random.between(0, 800), this, () => this.crash());
  }

  /** One that hangs is first of all one that is never ready. If it is ready already, it exits instead. */
  afflict(defect: Process["defect"]): void {
    const { applied, random, timeline } = this.#world;
    const isWatched = this.started
      ? this.program?.heartbeat?.timeoutMs
      : this.program?.ready.kind !== "spawn";
    this.defect = defect;
    if (defect === "hangs" && isWatched) this.hung = true;
    else {
      // A run that outlasts a trial has recovered, by the config's own measure.
      const trialsMs = applied.lines
        .get(this.path)
        ?.map((link) => applied.policyOf(link).recoveryTimeoutMs ?? 8000);
      const mostMs = Math.min(8000, ...(trialsMs ?? [])) - 200;
      const afterMs = defect === "exits later" ? random.between(1000, mostMs) : random.between(0, 300);
      timeline.after(afterMs, this, () => this.die({ kind: "code", code: 1 }));
    }
  }

  crash(): void {
    this.die(this.#world.random.pick(EXITS));
  }

  /** Its family outlives it for a moment. */
  die(exit): void {
    if (!this.alive) return;
    const { random, supervisor, timeline } = this.#world;
    this.alive = false;
    this.exit = exit;
    timeline.after(random.between(0, 100), supervisor, () => supervisor.onGone(this));
  }

  stop(): void {
    const { machine, random, supervisor, timeline } = this.#world;
    // A start that is cut short by a stop has not failed.
    const failed = machine.failedStarts.get(this.path);
    if (failed && this.alive && !this.stopping) machine.failedStarts.set(this.path, failed - 1);
    this.stopping = true;
    const delayMs = this.hung || random.chance(0.1) ? 2000 : random.between(0, 200);
    // The kill at the timeout is the supervisor's doing, so it does not happen if that dies first.
    timeline.after(delayMs, supervisor, () => this.crash());
  }

  #start() {
    const { random, services, supervisor, timeline } = this.#world;
    const { program } = this;
    if (this.hung || (this.defect && (program?.ready.kind === "exit" || !program))) return;
    this.started = true;
    if (program?.ready.kind === "exit") return this.die({ kind: "code", code: 0 });
    if (!program) services.onStarted(this);
    if (program?.ready.kind !== "heartbeat") timeline.after(0, supervisor, () => supervisor.onReady(this));
    if (!program?.heartbeat) return;
    const direct = random.chance(0.5);
    this.#beat(direct);
    timeline.every(Math.min(program.heartbeat.intervalMs, 1000), this, () => this.#beat(direct));
  }

  #beat(direct: boolean): void {
    const { random, services, timeline } = this.#world;
    if (this.hung || timeline.nowMs < this.#quietUntilMs) return;
    if (direct && random.chance(0.02) && services.extend(this.run, BUSY_MS))
      this.#quietUntilMs = timeline.nowMs + BUSY_MS - 1500;
    else services.beat(this.run, direct);
  }
}

/** The families that exist, whatever any supervisor believes. */
export class Machine {
  readonly alive = true;
  /** While it is paused, no supervisor starts. */
  frozenUntilMs = 0;
  readonly families = new Map<number, Process>();
  /** The latest process at each path, dead or alive. None if the latest spawn failed. */
  readonly latest = new Map<string, Process | undefined>();
  /** How many runs of each path could not start or exited at once, since the last reload or the last that did not. */
  readonly failedStarts = new Map<string, number>();
  readonly defects = new Map<string, Process["defect"]>();
  readonly #world;
  #lastRun = 0;

  constructor(world) {
    this.#world = world;
  }

  /** The families at a path, oldest first. */
  at(path: string): Process[] {
    return [...this.families.values()].filter((process) => process.path === path);
  }

  /** Undefined if it cannot be started. */
  spawn(path: string, run: number, program): Process | undefined {
    const { random, stormy } = this.#world;
    const others = this.at(path).map((other) => other.run);
    const mostOthers = this.#world.applied.child(path)?.replace === "start_first" ? 1 : 0;
    ok(others.length <= mostOthers, `${path} has too many live runs: ${others} and ${run}`);
    if (others.length > 0) this.#world.count("two runs");
    ok(run > this.#lastRun, `run ${run} of ${path} is not a new id`);
    this.#lastRun = run;
    this.latest.set(path, undefined);
    const defect = JSON.stringify(program?.command ?? "").includes(BAD_COMMAND)
      ? "exits at once"
      : this.defects.get(path);
    const fails = defect === "cannot start" || defect === "exits at once";
    this.failedStarts.set(path, fails ? (this.failedStarts.get(path) ?? 0) + 1 : 0);
    if (defect === "cannot start" || (stormy && random.chance(0.05))) return undefined;
    const process = new Process(this.#world, path, run, program);
    if (defect) process.afflict(defect);
    this.families.set(run, process);
    this.latest.set(path, process);
    return process;
  }

  /** Its present run fails, and so does every later one until `defects` is cleared. */
  break(path: string, defect: Process["defect"]): void {
    this.defects.set(path, defect);
    for (const process of this.at(path)) process.afflict(defect);
  }

  sweep(process: Process): void {
    process.alive = false;
    this.families.delete(process.run);
  }
}
