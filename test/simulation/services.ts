// The real cores of the restart-manager and the collector, wired up as their services wire them.
import { Judge, PROBE_INTERVAL_MS } from "../../services/heartbeat-collector/core/judge.ts";
import { decide, NO_HISTORY } from "../../services/restart-manager/core/decide.ts";
import { Stream } from "./timeline.ts";

const COLLECTOR = "system/heartbeat-collector";
const MANAGER = "system/restart-manager";
const GATEWAY = "system/gateway";
export const SERVICES = [COLLECTOR, MANAGER, GATEWAY];
export const CARRIERS = [COLLECTOR, GATEWAY];
const PLAIN_BEAT = { busyMs: 0, unwell: false };

function watchOf({ path, run, program }, ready: boolean) {
  const { intervalMs, timeoutMs } = program.heartbeat;
  const awaited = program.ready.kind === "heartbeat";
  const firstTimeoutMs = ready ? timeoutMs : awaited ? program.ready.timeoutMs : null;
  return { path, run, intervalMs, firstTimeoutMs, timeoutMs: ready || awaited ? timeoutMs : null };
}

export class Services {
  /** The collector's streams: `supervisor` and `gateway`. */
  links = {};
  readonly #world;
  readonly #processes = new Map();
  #judge = new Judge();
  // These two are on disk, and outlast their services.
  readonly #histories = new Map<string, string>();
  readonly #extensions = new Map<number, number>();

  constructor(world) {
    this.#world = world;
  }

  onStarted(process): void {
    const { timeline } = this.#world;
    this.#processes.set(process.path, process);
    if (process.path !== COLLECTOR) return;
    this.#judge = new Judge();
    this.links = {};
    for (const [run, busyMs] of this.#extensions)
      this.#judge.beat(run, { busyMs, unwell: false }, timeline.nowMs);
    timeline.every(PROBE_INTERVAL_MS, process, () => {
      this.#probe("supervisor", this.#world.supervisor);
      this.#probe("gateway", this.#processes.get(GATEWAY));
    });
  }

  /** Reports and decisions are given no guarantee at all: they can be late, doubled, reordered or lost. */
  report(supervisor, report): void {
    const { applied, random } = this.#world;
    const { path, run } = report;
    const policy = applied.policyOf(path);
    this.#world.sendUnreliably(this.#processes.get(MANAGER), () => {
      const { history, decision } = decide(this.#historyOf(path), report, policy, random.next());
      this.#histories.set(path, JSON.stringify(history));
      if (decision)
        this.#world.sendUnreliably(supervisor, () =>
          supervisor.post({ type: "decided", path, run, decision }),
        );
    });
  }

  /** Half of the restarts that need no delay have been granted in advance. */
  grant(report) {
    const { applied, random } = this.#world;
    if (!this.#processes.get(MANAGER)?.alive || report.undecided || random.chance(0.5)) return undefined;
    const { decision } = decide(this.#historyOf(report.path), report, applied.policyOf(report.path), 0.5);
    if (decision?.action !== "restart" || decision.delayMs > 0) return undefined;
    this.#world.count("granted");
    return decision;
  }

  /** A beat is lost if whoever should take it is down. */
  beat(run: number, direct: boolean): void {
    const { timeline } = this.#world;
    const collector = this.#processes.get(COLLECTOR);
    const gateway = this.#processes.get(GATEWAY);
    const take = () => this.#take(run, PLAIN_BEAT);
    if (direct && collector) timeline.after(1, collector, take);
    if (!direct && gateway)
      timeline.after(1, gateway, () => {
        const link = this.links.gateway;
        if (link?.peer === gateway && link.stream.open) link.stream.send(link.collector, take);
      });
  }

  /** Whether the collector has taken the extension. */
  extend(run: number, busyMs: number): boolean {
    const collector = this.#processes.get(COLLECTOR);
    if (!collector?.alive || collector.frozenUntilMs >= this.#world.timeline.nowMs) return false;
    this.#take(run, { busyMs, unwell: false });
    return true;
  }

  /** Tells the collector how the runs to watch have changed since it was last told. */
  tellWatches(supervisor): void {
    const link = this.links.supervisor;
    if (link?.peer !== supervisor || !link.stream.open) return;
    const before = link.told;
    const wanted = new Map();
    for (const process of supervisor.runs.values()) {
      const up = supervisor.upRun(process);
      if (process.program?.heartbeat && up) wanted.set(process, up.readyAtMs !== null);
    }
    link.told = wanted;
    const watches = [...wanted].filter(([process, ready]) => before?.get(process) !== ready);
    const ended = [...(before?.keys() ?? [])].filter((process) => !wanted.has(process));
    if (before && watches.length + ended.length === 0) return;
    link.stream.send(link.collector, () => {
      link.listed = true;
      this.#judge.forget(ended.map(({ run }) => run));
      this.#judge.watch(
        watches.map(([process, ready]) => watchOf(process, ready)),
        !before,
        this.#world.timeline.nowMs,
      );
      this.#sendVerdicts();
    });
  }

  #historyOf(path: string) {
    return this.#histories.has(path) ? JSON.parse(this.#histories.get(path)) : NO_HISTORY;
  }

  #take(run: number, beat): void {
    if (beat.busyMs > 0) this.#extensions.set(run, beat.busyMs);
    else this.#extensions.delete(run);
    this.#judge.beat(run, beat, this.#world.timeline.nowMs);
    this.#sendVerdicts();
  }

  #probe(name: "supervisor" | "gateway", peer): void {
    const { timeline } = this.#world;
    const collector = this.#processes.get(COLLECTOR);
    if (!this.links[name]?.stream.open) {
      if (!peer?.alive || peer.frozenUntilMs > timeline.nowMs) return;
      this.links[name] = { peer, collector, stream: new Stream(this.#world, [peer, collector]) };
      this.#judge.lost(name);
      if (name === "supervisor") this.tellWatches(peer);
    }
    const link = this.links[name];
    if (link.probing) return;
    link.probing = true;
    const sentAtMs = timeline.nowMs;
    link.stream.send(peer, () =>
      link.stream.send(collector, () => {
        link.probing = false;
        this.#judge.answered(name, sentAtMs, timeline.nowMs);
        this.#sendVerdicts();
      }),
    );
  }

  #sendVerdicts(): void {
    const link = this.links.supervisor;
    if (!link?.listed || !link.stream.open) return;
    for (const verdict of this.#judge.takeVerdicts())
      link.stream.send(link.peer, () => link.peer.onVerdict(verdict));
  }
}
