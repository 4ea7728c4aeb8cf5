import { rmSync } from "node:fs";
import { ChildState } from "../gen/heartwood/supervisor/v1/supervisor_pb.ts";
import { sleep } from "../lib/async/wait.ts";
import { Random } from "../test/simulation/random.ts";
import type { Parts } from "./features/context.ts";
import type { Target } from "./plan.ts";
import { BRITTLE, BYSTANDER, CULPRIT, FRAGILE, JOB, ONCE, SERVICE_PATHS, SUPERVISOR } from "./scenario.ts";

const ROUND_MS = 250;
/** Well short of the time after which Heartwood replaces a service. */
const LONGEST_FREEZE_MS = 8000;

/** The faults that last until `check` has named them, and are then mended. They run beside the others. */
export class LastingFaults {
  count = 0;
  readonly #parts: Parts;
  readonly #unmended = new Set<string>();

  constructor(parts: Parts) {
    this.#parts = parts;
  }

  async run(seed: number): Promise<void> {
    const services = SERVICE_PATHS.filter((path) => path !== SUPERVISOR);
    const faults = [
      ...[BRITTLE, FRAGILE, ONCE, JOB, CULPRIT].map((path) => (random: Random) => this.#break(path, random)),
      (random: Random) => this.#freeze(random.pick(services)),
    ];
    await Promise.all(faults.map((fault, index) => this.#repeat(fault, new Random(-seed - index - 1))));
  }

  unsettled(): string[] {
    return [...this.#unmended].map(
      (path) =>
        `${path} was broken, and check has not named it, its supervisor has not given up, or it does not start`,
    );
  }

  async #repeat(fault: (random: Random) => Promise<void>, random: Random): Promise<void> {
    const { calm } = this.#parts;
    await sleep(random.between(0, 25_000), calm);
    for (; !calm.aborted; await sleep(random.between(10_000, 40_000), calm)) await fault(random);
  }

  /** While its file is in broken/, each run of it exits with 1 at once. */
  async #break(path: string, random: Random): Promise<void> {
    const { sandbox, injector, poller, say, calm, over } = this.#parts;
    const file = `broken/${path.replaceAll("/", "+")}`;
    const atMs = Date.now();
    this.count++;
    const target: Target = path === JOB ? { kind: "job run" } : { kind: "program", path };
    this.#unmended.add(path);
    sandbox.write(file, "");
    sandbox.note({ kind: "break", path, atMs });
    say(`${path} is broken`);
    const hasEscalated = (): boolean =>
      sandbox
        .ledger()
        .some((entry) => entry.kind === "start" && entry.path === BYSTANDER && entry.atMs > atMs);
    const hasShown = (): boolean => poller.hasNamed(path, atMs) && (path !== CULPRIT || hasEscalated());
    for (; !hasShown() && !over.aborted; await sleep(ROUND_MS, over))
      await injector.inflict({ kind: "signal", target, choice: 0, signal: "SIGKILL" });
    await sleep(random.between(0, 10_000), calm);
    if (over.aborted) return;
    sandbox.note({ kind: "mend", path, atMs: Date.now() });
    rmSync(sandbox.path(file));
    if (path === ONCE) while (!over.aborted && !(await this.#start(path))) await sleep(ROUND_MS, over);
    this.#unmended.delete(path);
    say(`${path} is mended`);
  }

  #start(path: string): Promise<boolean> {
    return this.#parts.api.supervisor.startChild({ path }, { signal: this.#parts.over }).then(
      ({ children }) => children[0]?.state === ChildState.RUNNING,
      () => false,
    );
  }

  async #freeze(path: string): Promise<void> {
    const { injector, poller, say, calm } = this.#parts;
    const atMs = Date.now();
    const thaw = injector.freeze(path);
    if (!thaw) return;
    this.count++;
    say(`${path} is frozen until check names it`);
    while (!poller.hasNamed(path, atMs) && Date.now() - atMs < LONGEST_FREEZE_MS && !calm.aborted)
      await sleep(ROUND_MS, calm);
    thaw();
  }
}
