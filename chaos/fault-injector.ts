import { ChildState } from "../gen/heartwood/supervisor/v1/supervisor_pb.ts";
import { sleep } from "../lib/async/wait.ts";
import type { Heartwood } from "../sdk/connect.ts";
import { nameOf, type ObservedProcess, type Violation } from "./checks/evidence.ts";
import type { Observer } from "./observer.ts";
import { type Fault, isTarget, type Target } from "./plan.ts";
import type { Sandbox } from "./sandbox.ts";
import {
  type ConfigVersions,
  configOf,
  FIRST_VERSIONS,
  LAUNCHER,
  pathsChangedBy,
  SUPERVISOR,
  sendsHeartbeats,
} from "./scenario.ts";

const WATCHDOGS = [SUPERVISOR, LAUNCHER];

/** Carries out faults, and writes each in the ledger first. */
export class FaultInjector {
  versions: ConfigVersions = FIRST_VERSIONS;
  readonly #sandbox: Sandbox;
  readonly #api: Heartwood;
  readonly #observer: Observer;
  readonly #report: (violations: Violation[]) => void;
  /** The processes that have been frozen and not thawed, or sent a signal that ends them. */
  readonly #struck = new Set<string>();

  constructor(
    sandbox: Sandbox,
    api: Heartwood,
    observer: Observer,
    report: (violations: Violation[]) => void,
  ) {
    this.#sandbox = sandbox;
    this.#api = api;
    this.#observer = observer;
    this.#report = report;
  }

  /** Resolves to what it did, or to undefined if there was nothing to do it to. `calm` ends a pause early. */
  async inflict(fault: Fault, calm: AbortSignal): Promise<string | undefined> {
    if (fault.kind === "reload")
      return fault.change === "mistake" ? this.#reloadMistake() : this.#edit(fault.change);
    if (fault.kind === "blackout") return this.#blackout();
    if (
      fault.target.kind === "service" &&
      WATCHDOGS.includes(fault.target.path) &&
      !(await this.#areWatchdogsUp())
    )
      return undefined;
    const victim = this.#find(fault.target, fault.choice);
    if (!victim) return undefined;
    const whom = `${nameOf(victim)}, pid ${victim.pid}`;
    if (fault.kind === "signal") {
      if (fault.signal === "SIGSTOP" && sendsHeartbeats(victim.path) && !(await this.#isReady(victim)))
        return undefined;
      this.#harm(victim, fault.signal);
      return `${fault.signal} to ${whom}`;
    }
    void sleep(fault.forMs, calm).then(this.#freeze(victim));
    return `a pause of ${fault.forMs} ms for ${whom}`;
  }

  /** Freezes a service. Returns what thaws it, or undefined if it has no process that can be frozen. */
  freeze(path: string): (() => void) | undefined {
    const victim = this.#find({ kind: "service", path }, 0);
    return victim && this.#freeze(victim);
  }

  #freeze(victim: ObservedProcess): () => void {
    this.#struck.add(nameOf(victim));
    this.#sandbox.signal(victim, "SIGSTOP");
    return () => {
      this.#sandbox.signal(victim, "SIGCONT");
      this.#struck.delete(nameOf(victim));
    };
  }

  #harm(victim: ObservedProcess, signal: NodeJS.Signals): void {
    this.#struck.add(nameOf(victim));
    this.#sandbox.note({ kind: "harm", how: signal, path: victim.path, run: victim.run, atMs: Date.now() });
    this.#sandbox.signal(victim, signal);
  }

  /** The main process of a run. */
  #find(target: Target, choice: number): ObservedProcess | undefined {
    const alive = this.#observer.scan();
    const starts = this.#sandbox.ledger().filter((entry) => entry.kind === "start");
    const mains = new Set(starts.map((start) => `${nameOf(start)} ${start.pid}`));
    const candidates = alive.filter(
      (seen) =>
        isTarget(target, seen) && mains.has(`${nameOf(seen)} ${seen.pid}`) && !this.#struck.has(nameOf(seen)),
    );
    return candidates[choice % candidates.length];
  }

  /** Until then only its readiness timeout would find it frozen, and that outlasts the wait for convergence. */
  async #isReady({ path, run }: ObservedProcess): Promise<boolean> {
    const listed = await this.#api.supervisor
      .listChildren({ path }, { deadlineMs: 500 })
      .catch(() => undefined);
    return listed?.children.some((child) => child.run === run && child.state === ChildState.RUNNING) ?? false;
  }

  /** The launcher and the supervisor restart each other. The loss of both is a blackout, which needs `up`. */
  async #areWatchdogsUp(): Promise<boolean> {
    const instance = await this.#api.supervisor.getInstance({}, { deadlineMs: 500 }).catch(() => undefined);
    return [instance?.pid, instance?.launcherPid].every((pid, index) => {
      const seen = pid ? this.#sandbox.observe(pid) : undefined;
      return seen !== undefined && seen.path === WATCHDOGS[index] && !this.#struck.has(nameOf(seen));
    });
  }

  async #blackout(): Promise<string> {
    const own = (): ObservedProcess[] =>
      this.#observer.scan().filter(({ side }) => side === "heartwood" || side === "unknown");
    this.#sandbox.note({ kind: "blackout", path: "", atMs: Date.now() });
    for (let emptyScans = 0; emptyScans < 3; await sleep(50)) {
      const left = own();
      for (const seen of left) this.#harm(seen, "SIGKILL");
      emptyScans = left.length === 0 ? emptyScans + 1 : 0;
    }
    // Children may be broken or frozen, which an `up` that waits would rightly report.
    await this.#sandbox.heartwood("up", "-d", "--no-wait");
    return "SIGKILL to all of Heartwood's own processes, and then `up`";
  }

  /** It does not wait for the reload, so that the next faults meet it half done. */
  #edit(key: keyof ConfigVersions): string {
    const version = this.versions[key] + 1;
    this.versions = { ...this.versions, [key]: version };
    for (const path of pathsChangedBy(key))
      this.#sandbox.note({ kind: "edit", path, version, atMs: Date.now() });
    this.#sandbox.write("heartwood.yaml", JSON.stringify(configOf(this.versions)));
    this.#api.supervisor.reload({}).catch(() => {});
    return `a reload that changes ${key}`;
  }

  async #reloadMistake(): Promise<string> {
    this.#sandbox.write("heartwood.yaml", "children: {one: {comand: oops}}");
    await this.#api.supervisor.reload({}, { deadlineMs: 500 }).then(
      () =>
        this.#report([{ promise: "a bad config is refused", text: "a file with a mistake was reloaded" }]),
      () => {},
    );
    this.#sandbox.write("heartwood.yaml", JSON.stringify(configOf(this.versions)));
    return "a reload of a file with a mistake";
  }
}
