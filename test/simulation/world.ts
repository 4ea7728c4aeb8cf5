import { Applied } from "./applied.ts";
import { Checks } from "./checks.ts";
import { configOf } from "./configs.ts";
import { complaintsOf, leftBehind } from "./convergence.ts";
import { Machine } from "./machine.ts";
import { mishapsFor } from "./mishaps.ts";
import { Random } from "./random.ts";
import { Services } from "./services.ts";
import { Supervisor } from "./supervisor.ts";
import { type Actor, Timeline } from "./timeline.ts";

const MISHAPS = 60;
/** Longer than any freeze, so that nothing from the storm is still to come. */
const LULL_MS = 10_000;
const PATIENCE_MS = 180_000;

/** One seed's run: a storm of faults and commands, a calm in which the tree must converge, and a shutdown. */
export class World {
  stormy = true;
  written;
  applied: Applied;
  supervisor: Supervisor;
  readonly random: Random;
  readonly timeline = new Timeline();
  readonly machine = new Machine(this);
  readonly services = new Services(this);
  readonly checks = new Checks(this);
  /** All that outlasts a supervisor, besides the config. */
  readonly disk = { nodes: new Map(), records: new Map(), nextRun: 1, clockMs: 0, shutdown: false };
  readonly log: string[] = [];
  readonly #counts: Map<string, number>;

  /** `counts` gathers how often each kind of thing happens. */
  constructor(seed: number, counts = new Map<string, number>()) {
    this.random = new Random(seed);
    this.#counts = counts;
  }

  /** Throws at the first broken promise. */
  run(): void {
    const { random, timeline, disk } = this;
    this.apply(configOf(random));
    this.startSupervisor();
    const deck = mishapsFor(random);
    const shutdownAt = random.chance(0.15) ? random.between(0, MISHAPS) : -1;
    for (let index = 0; index < MISHAPS; index++) {
      timeline.run(random.between(0, random.pick([5, 200, 2500])));
      const { name, happen } = random.pick(deck);
      this.record(`mishap: ${name}`);
      happen(this);
      const { supervisor } = this;
      if (index === shutdownAt) timeline.after(0, supervisor, () => supervisor.shutDown());
    }
    this.stormy = false;
    this.record("the storm is over");
    timeline.run(LULL_MS);
    this.#converge();
    if (!disk.shutdown) {
      this.supervisor.dispatch({ type: "start", path: "/", what: "`start` was asked for" });
      this.#converge(leftBehind);
      this.count("converged");
      this.supervisor.shutDown();
      this.#converge();
    }
  }

  apply(written): void {
    this.record(`config: ${JSON.stringify(written)}`);
    this.written = written;
    this.applied = new Applied(written);
  }

  startSupervisor(): void {
    this.supervisor = new Supervisor(this);
    this.supervisor.start();
  }

  sendUnreliably(to: Actor | undefined, deliver: () => void): void {
    const { random, stormy, timeline } = this;
    for (let copies = stormy ? random.pick([0, 1, 1, 1, 1, 1, 1, 1, 2, 2]) : 1; to && copies > 0; copies--)
      timeline.after(random.between(0, stormy && random.chance(0.15) ? 2000 : 10), to, deliver);
  }

  record(line: string): void {
    this.log.push(`${this.timeline.nowMs} ${line}`);
  }

  count(kind: string): void {
    this.#counts.set(kind, (this.#counts.get(kind) ?? 0) + 1);
  }

  #converge(more = (_: World): string[] => []): void {
    for (let waitedMs = 0; ; waitedMs += 1000) {
      const complaints = [...complaintsOf(this), ...more(this)];
      if (complaints.length === 0) return;
      if (waitedMs > PATIENCE_MS) throw new Error(`the tree does not converge: ${complaints.join("; ")}`);
      this.timeline.run(1000);
    }
  }
}
