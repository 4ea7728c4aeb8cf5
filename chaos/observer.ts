import { appendFileSync, existsSync, readFileSync } from "node:fs";
import { CauseKind, type Event, EventKind, Role } from "../gen/heartwood/supervisor/v1/supervisor_pb.ts";
import { sleep } from "../lib/async/wait.ts";
import { RpcError, Status } from "../lib/rpc/errors.ts";
import type { Heartwood } from "../sdk/connect.ts";
import { type JournalEvent, nameOf, type ObservedProcess, type Violation } from "./checks/evidence.ts";
import { clashes, orphans, secondCopies, surplusWorkers } from "./checks/processes.ts";
import { longestGapMs, missingReasons, needlessRestarts } from "./checks/restarts.ts";
import { earlyEscalations, missedHooks, startsOverLimit } from "./checks/runs.ts";
import type { Sandbox } from "./sandbox.ts";
import { HEARTBEAT_TIMEOUT_MS, takesDown } from "./scenario.ts";

const POLL_MS = 500;

const KINDS: Readonly<Partial<Record<EventKind, JournalEvent["kind"]>>> = {
  [EventKind.STARTED]: "started",
  [EventKind.FAILED]: "failed",
  [EventKind.STOPPED]: "ended",
  [EventKind.EXITED]: "ended",
};

/** Gathers the evidence about processes, from /proc, the ledger and the journal, and has it checked. */
export class Observer {
  readonly journal: JournalEvent[] = [];
  /** How often a child or a service was silent for too long with no fault of ours. */
  starved = 0;
  readonly #sandbox: Sandbox;
  readonly #api: Heartwood;
  readonly #ended = new Set<string>();
  readonly #services = new Set<string>();
  #lastScan: readonly ObservedProcess[] = [];
  #revision = 0n;

  constructor(sandbox: Sandbox, api: Heartwood) {
    this.#sandbox = sandbox;
    this.#api = api;
  }

  async watch(signal: AbortSignal, report: (violations: Violation[]) => void): Promise<void> {
    for (; !signal.aborted; await sleep(POLL_MS, signal)) {
      const alive = this.scan();
      report([
        ...secondCopies(this.#lastScan, alive),
        ...surplusWorkers(this.#lastScan, alive),
        ...orphans(alive, this.#ended),
      ]);
      this.#lastScan = alive;
    }
  }

  /** What was alive a moment ago, for whoever polls. */
  recentScan(): readonly ObservedProcess[] {
    return this.#lastScan;
  }

  /** What is alive. Heartwood's own processes do not write to the ledger, so their starts are noted here. */
  scan(): ObservedProcess[] {
    const alive = this.#sandbox.alive();
    for (const seen of alive) {
      if (seen.side !== "heartwood" || this.#services.has(nameOf(seen))) continue;
      this.#services.add(nameOf(seen));
      const { side, path, run, pid, version = 0 } = seen;
      this.#sandbox.note({ kind: "start", side, path, run, pid, version, atMs: Date.now() });
    }
    return alive;
  }

  /** Judges all that has happened so far. Undefined while the supervisor does not answer. */
  async judge(): Promise<Violation[] | undefined> {
    // A step is stored before it is carried out, so a journal that is read later covers this much of the ledger.
    const covered = this.#sandbox.ledger().length;
    try {
      const request = { afterRevision: this.#revision, noFollow: true };
      for await (const { events } of this.#api.supervisor.watchEvents(request))
        for (const event of events) this.#hear(event);
    } catch (error) {
      if (error instanceof RpcError && error.code !== Status.OUT_OF_RANGE) return undefined;
      throw error;
    }
    const ledger = this.#sandbox.ledger().filter((entry, index) => index < covered || entry.kind !== "start");
    return [
      ...clashes(ledger),
      ...needlessRestarts(ledger, takesDown),
      ...missingReasons(ledger, this.journal),
      ...missedHooks(ledger),
      ...earlyEscalations(ledger),
      ...startsOverLimit(ledger),
    ];
  }

  #hear(event: Event): void {
    const { revision, time, kind, role, path, run, cause, causePath, exit, message } = event;
    const atMs = Number(time?.seconds) * 1000 + Math.floor((time?.nanos ?? 0) / 1e6);
    const isOwnKill = event.killedByPoolManager || exit?.killedAfter !== undefined;
    const outsideSignal = exit?.how.case === "signal" && !isOwnKill ? exit.how.value : undefined;
    const entry: JournalEvent = {
      kind: KINDS[kind] ?? "other",
      path,
      run,
      cause,
      causePath,
      outsideSignal,
      message,
      atMs,
    };
    this.#revision = revision;
    this.journal.push(entry);
    appendFileSync(this.#sandbox.path("journal"), `${JSON.stringify(entry)}\n`);
    if (role !== Role.SERVICE && (entry.kind === "failed" || entry.kind === "ended"))
      this.#ended.add(nameOf(entry));
    if (kind === EventKind.STOPPING && cause === CauseKind.SILENT) this.#excuseSilence(entry);
    // The supervisor cannot tell of its own end, so the next one does as it starts.
    const isReplaced =
      (role === Role.SERVICE && kind === EventKind.STOPPING) ||
      (role === Role.SUPERVISOR_SERVICE && kind === EventKind.STARTED);
    if (isReplaced && cause === CauseKind.UNHEALTHY) this.#excuseService(path, atMs);
  }

  /** A busy machine can really silence a child. The child's own record of its heartbeats says whether it did. */
  #excuseSilence({ path, run, atMs }: JournalEvent): void {
    const file = this.#sandbox.path("beats", String(run));
    const beats = existsSync(file) ? readFileSync(file, "utf8").split("\n").filter(Boolean).map(Number) : [];
    const recent = beats.filter((beatMs) => beatMs < atMs).slice(-HEARTBEAT_TIMEOUT_MS / 1000);
    if (recent.length === 0 || longestGapMs([...recent, atMs]) > HEARTBEAT_TIMEOUT_MS / 2)
      this.#noteStarved(path, run, recent[0] ?? 0);
  }

  /** Nothing outside a service can tell whether it could have answered, so Heartwood's word is taken. */
  #excuseService(path: string, atMs: number): void {
    const starts = this.#sandbox.ledger().filter((entry) => entry.kind === "start");
    const silent = starts.findLast((start) => start.path === path && start.atMs < atMs - 10_000);
    if (silent) this.#noteStarved(path, silent.run, atMs);
  }

  #noteStarved(path: string, run: number, atMs: number): void {
    if (
      this.#sandbox
        .ledger()
        .some((entry) => entry.kind === "harm" && entry.path === path && entry.run === run)
    )
      return;
    this.starved++;
    this.#sandbox.note({ kind: "harm", how: "starved", path, run, atMs });
  }
}
