import { create, fromBinary, toBinary } from "@bufbuild/protobuf";
import { type HeartbeatMessage, HeartbeatMessageSchema } from "../../gen/openclaw/ipc/ipc_messages_pb.ts";
import { Notifier } from "../../lib/async/notifier.ts";
import { MAX_TIMER_MS, sleep } from "../../lib/async/wait.ts";
import { keepNewest } from "../../lib/bounded.ts";
import { maskOf } from "../../lib/mask.ts";
import { AcceptQueues } from "../../lib/service/accept-queues.ts";
import { afterBeat, type RunComponents } from "./core/components.ts";
import { Judge, type PeerName, PROBE_INTERVAL_MS, type Watch } from "./core/judge.ts";
import { Latency, LONGEST_TRIP_MS } from "./core/latency.ts";
import { UndeclaredSenders } from "./core/undeclared-senders.ts";
import type { Extensions } from "./extensions.ts";
import { type Mask, maskComponent, maskHeartbeat } from "./masking.ts";

/** A larger heartbeat counts, but its content is not kept. */
const KEPT_HEARTBEAT_BYTES = 16 * 1024;
/** The content of heartbeats from runs that are not watched, or not yet. */
const MAX_UNWATCHED = 1000;

/** What a plain ping says. */
export const PING = create(HeartbeatMessageSchema);

/** A heartbeat's bytes, or for a plain ping the wall-clock time at which it came. */
type Content = Uint8Array | number;

function contentOf(heartbeat: HeartbeatMessage | undefined): Content {
  if (heartbeat === PING) return Date.now();
  const bytes = heartbeat && toBinary(HeartbeatMessageSchema, heartbeat);
  return bytes && bytes.length <= KEPT_HEARTBEAT_BYTES ? bytes : new Uint8Array();
}

/** One stream's probes. Only one is out at a time, so a frozen peer is sent nothing more. */
export class Prober {
  readonly #name: PeerName;
  readonly #collector: Collector;
  readonly #latency = new Latency();
  #wasTooFar = false;
  #number = 0;
  #due = true;
  #sentAtMs: number | undefined;

  constructor(name: PeerName, collector: Collector) {
    this.#name = name;
    this.#collector = collector;
    collector.judge.lost(name);
  }

  makeDue(): void {
    this.#due = true;
  }

  /** The number to send, or 0. */
  take(): number {
    if (!this.#due || this.#sentAtMs !== undefined) return 0;
    this.#due = false;
    this.#sentAtMs = performance.now();
    this.#number = (this.#number % 2 ** 31) + 1;
    return this.#number;
  }

  onAnswer(probe: number): void {
    if (probe !== this.#number || this.#sentAtMs === undefined) return;
    const nowMs = performance.now();
    if (this.#collector.apart) this.#measure(nowMs - this.#sentAtMs);
    this.#collector.judge.answered(this.#name, this.#sentAtMs, nowMs, this.#latency.lagMs);
    this.#sentAtMs = undefined;
    this.#collector.changed.notify();
  }

  #measure(tripMs: number): void {
    this.#latency.note(tripMs);
    const isTooFar = this.#latency.usualMs > LONGEST_TRIP_MS;
    if (isTooFar && !this.#wasTooFar) {
      this.#collector.apart?.warn(
        `the ${this.#name} takes over ${LONGEST_TRIP_MS} ms to answer; while it does, a child that hangs may not be found`,
      );
    }
    this.#wasTooFar = isTooFar;
  }
}

/** Gives the judge its heartbeats, its probes and the time. */
export class Collector {
  readonly judge = new Judge();
  readonly undeclared = new UndeclaredSenders();
  /** The components of each child that has been heard, by its path. */
  readonly componentsByPath = new Map<string, RunComponents>();
  /** Notified when there may be a verdict or a probe to send. */
  readonly changed = new Notifier();
  readonly probers = new Set<Prober>();
  /** Ends the stream that each peer opened last. */
  readonly streams = new Map<PeerName, AbortController>();
  /** Only if the services run apart. On one machine, slow answers mean that the children are starved too. */
  readonly apart: { warn(message: string): void } | undefined;
  readonly #extensions: Extensions;
  readonly #watchedContent = new Map<number, Content>();
  readonly #unwatchedContent = new Map<number, Content>();
  /** Until the supervisor has said what to hide, no child is quoted. */
  #mask: Mask | undefined;

  constructor(extensions: Extensions, apart: Collector["apart"]) {
    this.apart = apart;
    this.#extensions = extensions;
    for (const [run, busyMs] of extensions.all)
      this.judge.beat(run, { busyMs, unwell: false }, performance.now());
  }

  /** Probes only while something is watched, so that an idle instance stays idle. */
  async run(signal: AbortSignal): Promise<void> {
    const acceptQueues = new AcceptQueues(signal);
    while (await this.changed.until(() => this.judge.size > 0 || signal.aborted, signal)) {
      // A child whose connection has yet to be accepted is not silent.
      await acceptQueues.untilEmpty();
      if (signal.aborted) return;
      for (const prober of this.probers) prober.makeDue();
      this.judge.review(performance.now());
      this.changed.notify();
      await sleep(PROBE_INTERVAL_MS, signal);
    }
  }

  beat(path: string, run: number, heartbeat: HeartbeatMessage | undefined): void {
    const busyMs = Math.round(Math.min(Math.max((heartbeat?.busySeconds || 0) * 1000, 0), MAX_TIMER_MS));
    this.judge.beat(
      run,
      {
        busyMs,
        tasks: heartbeat && { active: heartbeat.activeTasks, completed: Number(heartbeat.completedTasks) },
        unwell: ["degraded", "critical"].includes(heartbeat?.health.toLowerCase() ?? ""),
      },
      performance.now(),
    );
    const watched = this.judge.has(run);
    if (!watched) this.undeclared.heard(path, run, performance.now());
    this.#noteComponents(path, run, heartbeat);
    if (watched || busyMs === 0 || this.#extensions.all.size < this.judge.size + MAX_UNWATCHED)
      this.#extensions.set(run, busyMs);
    (watched ? this.#watchedContent : this.#unwatchedContent).set(run, contentOf(heartbeat));
    keepNewest(this.#unwatchedContent, MAX_UNWATCHED);
    this.changed.notify();
  }

  #noteComponents(path: string, run: number, heartbeat: HeartbeatMessage | undefined): void {
    const reported = heartbeat?.components ?? [];
    const known = this.componentsByPath.get(path);
    if (known?.run === run && reported.length === 0) return;
    const watch = this.judge.statusOf(run)?.watch;
    const healthyMs = watch?.intervalMs ?? Number.POSITIVE_INFINITY;
    const debounce = { healthyMs, unhealthyMs: watch?.timeoutMs ?? 3 * healthyMs };
    // Without the mask, a long text is dropped whole.
    const mask = this.#mask ?? (() => "");
    // Of two runs that are both watched, the older one is the child's until it is stopped.
    if (known && known.run < run && this.judge.has(known.run)) return;
    const isAbandoned = known && watch && !this.judge.has(known.run);
    this.componentsByPath.set(
      path,
      afterBeat(isAbandoned ? undefined : known, run, reported, debounce, performance.now(), mask),
    );
  }

  hide(nameByValue: Readonly<Record<string, string>>): void {
    this.#mask = maskOf(nameByValue);
  }

  /** Their names are stored, and are exported with no token. */
  maskedMetrics(metrics: Readonly<Record<string, number>>): Record<string, number> {
    const mask = this.#mask;
    return mask
      ? Object.fromEntries(Object.entries(metrics).map(([name, value]) => [mask(name), value]))
      : {};
  }

  /** `componentsByPath`, as they may be shown. */
  maskedComponents(): Map<string, RunComponents> {
    const mask = this.#mask;
    if (!mask) return new Map();
    return new Map(
      [...this.componentsByPath].map(([path, known]) => [
        path,
        known.components.length === 0
          ? known
          : { ...known, components: known.components.map((component) => maskComponent(component, mask)) },
      ]),
    );
  }

  /** The run's last heartbeat, as it may be shown. */
  lastHeartbeatOf(path: string, run: number): HeartbeatMessage | undefined {
    const content = this.#watchedContent.get(run) ?? this.#unwatchedContent.get(run);
    if (typeof content === "number")
      return create(HeartbeatMessageSchema, { processId: path, timestamp: BigInt(content) });
    return (
      content && this.#mask && maskHeartbeat(fromBinary(HeartbeatMessageSchema, content), path, this.#mask)
    );
  }

  watch(watches: readonly Watch[], endedRuns: readonly number[], complete: boolean): void {
    this.judge.forget(endedRuns);
    this.judge.watch(watches, complete, performance.now());
    for (const run of complete
      ? [...this.#watchedContent.keys(), ...this.#extensions.all.keys()]
      : endedRuns) {
      if (this.judge.has(run)) continue;
      this.#watchedContent.delete(run);
      this.#extensions.set(run, 0);
    }
    this.changed.notify();
  }
}
