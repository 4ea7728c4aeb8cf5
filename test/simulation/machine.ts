// Fake processes. They crash, hang, start slowly and fail to spawn only while the world is stormy.
import { ok } from "node:assert/strict";
import { FATAL_CODE } from "./configs.ts";

const BUSY_MS = 6000;
const EXITS = [
  { kind: "code", code: 0 },
  { kind: "code", code: 1 },
  { kind: "code", code: 1 },
  { kind: "code", code: FATAL_CODE },
  { kind: "signal", signal: "SIGSEGV" },
  { kind: "signal", signal: "SIGKILL" },
];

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
  readonly #world;
  #quietUntilMs = 0;

  constructor(world, path: string, run: number, program) {
    this.#world = world;
    this.path = path;
    this.run = run;
    this.program = program;
    const { random, timeline, stormy } = world;
    const atOnce = program?.ready.kind === "spawn";
    this.hung = Boolean(program) && !atOnce && stormy && random.chance(0.08);
    if (!this.hung)
      timeline.after(atOnce ? 0 : random.between(1, random.pick([50, 1500])), this, () => this.#start());
    if (program && stormy && random.chance(0.2))
      timeline.after(random.between(0, 800), this, () => this.crash());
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
    const { random, supervisor, timeline } = this.#world;
    this.stopping = true;
    const delayMs = this.hung || random.chance(0.1) ? 2000 : random.between(0, 200);
    // The kill at the timeout is the supervisor's doing, so it does not happen if that dies first.
    timeline.after(delayMs, supervisor, () => this.crash());
  }

  #start() {
    const { random, services, supervisor, timeline } = this.#world;
    const { program } = this;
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
  readonly families = new Map<string, Process>();
  readonly #world;
  #lastRun = 0;

  constructor(world) {
    this.#world = world;
  }

  /** Undefined if it cannot be started. */
  spawn(path: string, run: number, program): Process | undefined {
    const { random, stormy } = this.#world;
    ok(!this.families.has(path), `${path} has two live runs: ${this.families.get(path)?.run} and ${run}`);
    ok(run > this.#lastRun, `run ${run} of ${path} is not a new id`);
    this.#lastRun = run;
    if (stormy && random.chance(0.05)) return undefined;
    this.families.set(path, new Process(this.#world, path, run, program));
    return this.families.get(path);
  }

  sweep(process: Process): void {
    process.alive = false;
    this.families.delete(process.path);
  }
}
