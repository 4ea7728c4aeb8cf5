import { ChildState } from "../gen/heartwood/supervisor/v1/supervisor_pb.ts";
import { sleep } from "../lib/async/wait.ts";
import type { Heartwood } from "../sdk/connect.ts";
import { nameOf, type ObservedProcess, type Violation } from "./checks/evidence.ts";
import type { Observer } from "./observer.ts";
import { type Fault, isTarget, type Target } from "./plan.ts";
import type { CommandResult, Sandbox } from "./sandbox.ts";
import {
  CONSOLE,
  type ConfigVersions,
  FIRST_VERSIONS,
  LAUNCHER,
  OWN_PATHS,
  pathsChangedBy,
  SUPERVISOR,
  sendsHeartbeats,
  WEB,
} from "./scenario.ts";

const WATCHDOGS = [SUPERVISOR, LAUNCHER];

export interface InjectorParts {
  readonly sandbox: Sandbox;
  readonly api: Heartwood;
  readonly observer: Observer;
  readonly report: (violations: Violation[]) => void;
  /** Tells of a fault that has been carried out. */
  readonly onFault: (text: string) => void;
  /** Fires when no new fault may begin, and ends the pauses. */
  readonly calm: AbortSignal;
  /** Whether Heartwood's own processes are never ended. */
  readonly spareServices: boolean;
}

/** Carries out faults, and writes each in the ledger first. */
export class FaultInjector {
  versions: ConfigVersions = FIRST_VERSIONS;
  readonly #sandbox: Sandbox;
  readonly #api: Heartwood;
  readonly #observer: Observer;
  readonly #parts: InjectorParts;
  /** The processes that have been frozen and not thawed, or sent a signal that ends them. */
  readonly #struck = new Set<string>();
  /** Set during a fault that needs Heartwood's own processes to itself. */
  #isOwnTaken = false;
  #isSupervisorSpared = false;

  constructor(parts: InjectorParts) {
    this.#sandbox = parts.sandbox;
    this.#api = parts.api;
    this.#observer = parts.observer;
    this.#parts = parts;
  }

  /** Resolves to false if there was nothing to do it to. */
  async inflict(fault: Fault): Promise<boolean> {
    const done = await this.#carryOut(fault);
    if (done !== undefined) this.#parts.onFault(done);
    return done !== undefined;
  }

  async kill(target: Target): Promise<boolean> {
    return (
      !this.#parts.calm.aborted && this.inflict({ kind: "signal", target, choice: 0, signal: "SIGKILL" })
    );
  }

  killService(path: string): Promise<boolean> {
    return this.kill({ kind: "service", path });
  }

  /** Keeps every fault from ending the supervisor, until what it resolves to is called. Undefined if it is too late for that. */
  spareSupervisor(): Promise<(() => void) | undefined> {
    return this.#alone(async () => {
      if (!(await this.#areWatchdogsUp())) return undefined;
      this.#isSupervisorSpared = true;
      return () => {
        this.#isSupervisorSpared = false;
      };
    });
  }

  /** Runs `upgrade` from a new copy of the build. Undefined if another fault is in the way. */
  upgrade(): Promise<CommandResult | undefined> {
    return this.#alone(async () => {
      if (this.#isSupervisorSpared || !(await this.#areWatchdogsUp())) return undefined;
      const version = this.#sandbox.version + 1;
      this.#sandbox.install(version);
      for (const path of OWN_PATHS) this.#sandbox.note({ kind: "edit", path, version, atMs: Date.now() });
      return this.#sandbox.attempt("upgrade");
    });
  }

  /** Does nothing while another such piece of work is under way. */
  async #alone<T>(work: () => Promise<T>): Promise<T | undefined> {
    if (this.#isOwnTaken) return undefined;
    this.#isOwnTaken = true;
    try {
      return await work();
    } finally {
      this.#isOwnTaken = false;
    }
  }

  async #carryOut(fault: Fault): Promise<string | undefined> {
    if (fault.kind === "reload")
      return fault.change === "mistake" ? this.#reloadMistake() : this.#edit(fault.change);
    const { spareServices } = this.#parts;
    if (fault.kind === "blackout")
      return spareServices || this.#isSupervisorSpared ? undefined : this.#alone(() => this.#blackout());
    if (fault.target.kind !== "service") return this.#strike(fault);
    const { path } = fault.target;
    const isSpared = spareServices || (this.#isSupervisorSpared && path === SUPERVISOR);
    if (fault.kind === "signal" && isSpared) return undefined;
    return this.#alone(async () =>
      WATCHDOGS.includes(path) && !(await this.#areWatchdogsUp()) ? undefined : this.#strike(fault),
    );
  }

  async #strike(fault: Extract<Fault, { target: Target }>): Promise<string | undefined> {
    const victim = this.#find(fault.target, fault.choice);
    if (!victim) return undefined;
    const whom = `${nameOf(victim)}, pid ${victim.pid}`;
    if (fault.kind === "pause") {
      void sleep(fault.forMs, this.#parts.calm).then(this.#freeze(victim));
      return `a pause of ${fault.forMs} ms for ${whom}`;
    }
    // A replacement that fails is not tried again, so the server's new run is left alone until it has taken over.
    const mustBeReady = victim.path === WEB || (fault.signal === "SIGSTOP" && sendsHeartbeats(victim.path));
    if (mustBeReady && !(await this.#isReady(victim))) return undefined;
    this.#harm(victim, fault.signal);
    return `${fault.signal} to ${whom}`;
  }

  /** Freezes a child, if it is ready. */
  async freezeReady(path: string): Promise<{ run: number; thaw: () => void } | undefined> {
    const victim = this.#find({ kind: "program", path }, 0);
    if (!victim || !(await this.#isReady(victim)) || this.#struck.has(nameOf(victim))) return undefined;
    return { run: victim.run, thaw: this.#freeze(victim) };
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
    // The terminal has closed with the last process that held it.
    const start = this.#sandbox.ledger().findLast(({ kind, path }) => kind === "start" && path === CONSOLE);
    const runs = this.#observer.scan().flatMap(({ path, run }) => (path === CONSOLE ? run : []));
    for (const run of new Set(start?.kind === "start" ? [start.run, ...runs] : runs))
      this.#sandbox.note({ kind: "harm", how: "SIGHUP", path: CONSOLE, run, atMs: Date.now() });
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
    this.#sandbox.writeConfig(this.versions);
    this.#api.supervisor.reload({}).catch(() => {});
    return `a reload that changes ${key}`;
  }

  async #reloadMistake(): Promise<string> {
    this.#sandbox.write("heartwood.yaml", "children: {one: {comand: oops}}");
    await this.#api.supervisor.reload({}, { deadlineMs: 500 }).then(
      () =>
        this.#parts.report([
          { promise: "a bad config is refused", text: "a file with a mistake was reloaded" },
        ]),
      () => {},
    );
    this.#sandbox.writeConfig(this.versions);
    return "a reload of a file with a mistake";
  }
}
