import { awaitAllClear, breakForLong, command, finishCleanly, mend } from "./aftermath.ts";
import { Applied } from "./applied.ts";
import { Checks } from "./checks.ts";
import { configOf } from "./configs.ts";
import { complaintsOf, leftBehind } from "./convergence.ts";
import { Machine } from "./machine.ts";
import { mishapsFor } from "./mishaps.ts";
import { Observer } from "./observer.ts";
import { Random } from "./random.ts";
import { Services } from "./services.ts";
import { Spending } from "./spending.ts";
import { Supervisor } from "./supervisor.ts";
import { type Actor, Timeline } from "./timeline.ts";

const MISHAPS = 60;
/** Longer than any freeze, so that nothing from the storm is still to come. */
const LULL_MS = 10_000;
const PATIENCE_MS = 180_000;

/** One seed's run: a storm of faults and commands, a calm in which the tree must converge, lasting faults and their mending, and a shutdown. */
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
  readonly spending = new Spending(this);
  readonly observer = new Observer(this);
  /** All that outlasts a supervisor, besides the config. */
  readonly disk = {
    nodes: new Map(),
    records: new Set(),
    programs: new Map(),
    histories: new Map(),
    nextRun: 1,
    clockMs: 0,
    shutdown: false,
  };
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
    for (const path of [...this.checks.limited])
      this.supervisor.dispatch({ type: "release", path, by: "limit", what: "it had room again" });
    this.#converge();
    if (!disk.shutdown) breakForLong(this);
    if (!disk.shutdown) {
      mend(this);
      this.#converge();
    }
    if (!disk.shutdown) {
      command(this, "start", "/");
      this.#converge(leftBehind);
      this.count("converged");
      awaitAllClear(this);
      finishCleanly(this);
      this.supervisor.shutDown();
    }
    this.#converge();
  }

  apply(written): void {
    this.record(`config: ${JSON.stringify(written)}`);
    this.written = written;
    this.applied = new Applied(written);
    this.machine.failedStarts.clear();
    this.observer.onConfig(this.applied);
    this.spending.onConfig(this.applied);
  }

  reload(written): void {
    this.apply(written);
    this.supervisor.dispatch(
      {
        type: "configure",
        plan: this.applied.rootPlan,
        what: "the config was reloaded",
      },
      ...this.spending.events(this.supervisor.tree),
    );
  }

  startSupervisor(): void {
    this.supervisor = new Supervisor(this);
    this.observer.onWaitsBegin();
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
