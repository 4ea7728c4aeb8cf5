import { Notifier } from "../../../../lib/async/notifier.ts";
import { Controller, childController } from "../../../../lib/async/wait.ts";
import type { Probe, ProgramConfig, Readiness } from "../../../../lib/config/types.ts";
import type { TreeEvent } from "../../tree/model.ts";
import { Guardrails } from "../guardrails/guardrails.ts";
import type { Run, RunContext } from "../run.ts";
import { Acceptance } from "../sockets/acceptance.ts";
import { namesOf } from "../sockets/held-sockets.ts";
import { LogPattern } from "./log-pattern.ts";
import { type ProbeFailure, probedPortOf, tryProbe } from "./probe.ts";

/** With no interval set, readiness is tried soon and then less often. */
const READY_POLL_MS = { first: 20, last: 500 } as const;
/** A try that hangs is given up, and the next gets twice as long, in case the probe is only slow. */
const READY_TRY_MS = 10_000;
/** Past this share of its timeout, a start or a probe is late. */
const LATE = { start: 1 / 2, probe: 1 / 4 } as const;
/** When another process answers on the probed port, the run must last this long before the answer is believed. */
const TAKEN_PORT_MS = 10_000;
/** A run that has taken no connection by then may not know of its socket. */
const ADVISE_AFTER_MS = 2000;
/** A probe's timeout starts again while other runs take its connections from an idle one, for this many timeouts. */
const MOST_OUTRUN_TIMEOUTS = 5;

type Context = Pick<RunContext, "clock" | "host" | "families" | "notice" | "sockets"> & {
  readonly mask: (text: string) => string;
};
type Health = NonNullable<ProgramConfig["health"]>;

/** Probes one run until it is ready, and then for its health. It reports to the tree, and stops nothing itself. */
export class Monitor {
  /** What its last probe found wrong. */
  problem: string | undefined;
  /** Whether a health probe has passed or failed yet. */
  probed = false;
  /** Only a run that has had `progress` or `rest.log` has these. */
  guardrails: Guardrails | undefined;
  readonly #run: Run;
  readonly #context: Context;
  readonly #clock: Context["clock"];
  readonly #post: (event: TreeEvent) => void;
  readonly #ended = new Controller();
  readonly #changed = new Notifier();
  #hasHeartbeat = false;
  #isReady = false;
  #isWatchingHealth = false;
  #healthRound: AbortController | undefined;
  readonly #lateAtMs: { start?: number; probe?: number } = {};

  constructor(run: Run, context: Context, post: (event: TreeEvent) => void) {
    this.#run = run;
    this.#context = context;
    this.#clock = context.clock;
    this.#post = post;
  }

  /** Whether a timeout is drawing near. */
  get isLate(): boolean {
    const nowMs = this.#clock.nowMs();
    return Object.values(this.#lateAtMs).some((atMs) => atMs !== undefined && nowMs > atMs);
  }

  async watch(alreadyReady: boolean): Promise<void> {
    const { path, id: run } = this.#run;
    this.followGuardrails();
    if (!alreadyReady) {
      const { timeoutMs } = this.#run.recipe.program.ready;
      if (timeoutMs !== null) this.#lateAtMs.start = this.#clock.nowMs() + timeoutMs * LATE.start;
      await this.#untilReady();
      if (this.#run.record.awaitedPidFile !== null)
        await this.#run.changed.until(() => this.#run.phase === "spawned", this.#ended.signal);
      this.#lateAtMs.start = undefined;
      if (this.#ended.isAborted) return;
      this.problem = undefined;
      this.#post({ type: "ready", path, run });
    }
    this.#isReady = true;
    this.followGuardrails();
    this.#run.send({ type: "ready", ageMs: Math.max(Date.now() - this.#run.record.startedWallMs, 0) });
    await this.#watchHealth();
  }

  /** Goes on for as long as the run has a `health` probe and passes it. */
  async #watchHealth(): Promise<void> {
    const { path, id: run } = this.#run;
    this.#isWatchingHealth = true;
    while (!this.#ended.isAborted) {
      const { health } = this.#run.recipe.program;
      [this.problem, this.probed] = [undefined, false];
      if (!health) break;
      this.#healthRound = childController(this.#ended.signal);
      const problem = await this.#untilUnhealthy(health, this.#healthRound.signal);
      if (problem === undefined) continue;
      this.#post({ type: "faulted", path, run, fault: { kind: "unhealthy", problem } });
      return;
    }
    this.#isWatchingHealth = false;
  }

  /** The collector has had a heartbeat from it. */
  noteHeartbeat(): void {
    this.#hasHeartbeat = true;
    this.#changed.notify();
  }

  /** Call it whenever its settings may have changed. */
  followGuardrails(): void {
    const { progress, rest } = this.#run.recipe.program;
    if (progress || rest?.log)
      this.guardrails ??= new Guardrails(this.#run, this.#clock, this.#post, this.#ended.signal);
    this.guardrails?.follow(this.#isReady);
  }

  /** Its `health` settings have changed. */
  restartHealth(): void {
    this.#healthRound?.abort();
    if (this.#isReady && !this.#isWatchingHealth) void this.#watchHealth();
  }

  end(): void {
    this.#ended.abort();
  }

  async #untilReady(): Promise<unknown> {
    const { ready } = this.#run.recipe.program;
    if (ready.kind === "spawn") return undefined;
    const { signal } = this.#ended;
    switch (ready.kind) {
      case "exit":
        return this.#changed.until(() => false, signal);
      case "heartbeat":
        return this.#changed.until(() => this.#hasHeartbeat, signal);
      case "notify":
        return this.#run.changed.until(() => this.#run.record.notified?.isReady === true, signal);
      case "after":
        return this.#clock.sleep(ready.afterMs, signal);
      case "log":
        return this.#untilLogged(new LogPattern(ready.pattern), signal);
      case "listen":
        await this.#untilAccepting(signal);
        return this.#untilHealthy(signal);
      case "probe":
        // A held socket takes connections whether or not this run is there to answer them.
        if (this.#run.recipe.program.listen?.length) await this.#untilAccepting(signal);
        return this.#untilPasses(ready, signal);
    }
  }

  /** A server that listens but fails its `http` health probe must not take the place of a run that works. */
  async #untilHealthy(signal: AbortSignal): Promise<void> {
    while (!signal.aborted) {
      const { health, ready } = this.#run.recipe.program;
      if (health?.probe.kind !== "http") return;
      const round = childController(signal);
      this.#healthRound = round;
      const { timeoutMs } = ready;
      await this.#untilPasses(
        { kind: "probe", probe: health.probe, intervalMs: null, timeoutMs },
        round.signal,
      );
      // A reload that changes `health` ends the round, and the next one uses the new probe.
      if (!round.signal.aborted) return round.abort();
    }
  }

  async #untilAccepting(signal: AbortSignal): Promise<void> {
    const { host, sockets } = this.#context;
    const names = namesOf(this.#run.recipe).join(" or ");
    this.problem = `it has not accepted a connection on ${names}`;
    const cancelAdvice = this.#clock.at(this.#clock.nowMs() + ADVISE_AFTER_MS, () => {
      this.problem =
        !host.sockets?.inspector && sockets.isShared(this.#run.id)
          ? `it shares ${names}, and on this system only staying up shows that it has started`
          : `${this.problem}, so it is slow to start or does not use the socket that it is handed (LISTEN_FDS)`;
    });
    await new Acceptance(this.#run, this.#context).untilAccepting(signal);
    cancelAdvice();
    if (!signal.aborted) this.problem = undefined;
  }

  /**
   * A port that answers from the first try, and that the run does not listen on, is probably another program's,
   * and the run is about to fail on it. It may also be a container's or a proxy's, so in the end it is believed.
   */
  async #untilPasses(
    { probe, intervalMs, timeoutMs, delayMs }: Extract<Readiness, { kind: "probe" }>,
    signal: AbortSignal,
  ): Promise<void> {
    if (delayMs) await this.#clock.sleep(delayMs, signal);
    const leftMs = (timeoutMs ?? Infinity) - (delayMs ?? 0);
    const trustAtMs = this.#clock.nowMs() + Math.min(TAKEN_PORT_MS, leftMs * LATE.start);
    let hasAlwaysPassed = true;
    let tryMs = READY_TRY_MS;
    for (
      let pollMs: number = READY_POLL_MS.first;
      !signal.aborted;
      pollMs = Math.min(pollMs * 1.5, READY_POLL_MS.last)
    ) {
      let waitMs = intervalMs ?? pollMs;
      const giveUpAtMs = this.#clock.nowMs() + tryMs;
      if (await this.#try(probe, tryMs, signal)) {
        hasAlwaysPassed = false;
        if (this.#clock.nowMs() >= giveUpAtMs) tryMs *= 2;
      } else {
        if (!hasAlwaysPassed || !(await this.#isAnsweredByOthers(probe))) return;
        const problem = "its `ready` probe is answered by a process that it did not start";
        if (this.#clock.nowMs() >= trustAtMs)
          return this.#context.notice(this.#run.path, `counts as ready, though ${problem}`);
        this.problem = problem;
        waitMs = Math.min(waitMs, trustAtMs - this.#clock.nowMs());
      }
      await this.#clock.sleep(waitMs, signal);
    }
  }

  async #isAnsweredByOthers(probe: Probe): Promise<boolean> {
    const { host, families } = this.#context;
    const port = await probedPortOf(this.#run, probe);
    if (port === undefined || !host.isPortHeldByOthers) return false;
    return host.isPortHeldByOthers(port, await families.members(this.#run.record));
  }

  async #untilLogged(pattern: LogPattern, signal: AbortSignal): Promise<void> {
    const { streams } = this.#run;
    const look = (text: string, source: string): void => {
      pattern.read(text, source);
      if (pattern.state === "too_slow")
        this.problem = "its `ready.log` pattern took too long on a line; simplify it";
      if (pattern.state === "found") this.#changed.notify();
    };
    // An adopted run may have printed it just before the last supervisor died.
    look(streams.tail, "out");
    streams.listeners.add(look);
    await this.#changed.until(() => pattern.state === "found", signal);
    streams.listeners.delete(look);
  }

  /** Resolves to the problem once the probe has failed often enough in a row, or to undefined when the signal fires. */
  async #untilUnhealthy(health: Health, signal: AbortSignal): Promise<string | undefined> {
    for (let failures = 0, waitMs = health.delayMs ?? health.intervalMs; ; waitMs = health.intervalMs) {
      await this.#clock.sleep(waitMs, signal);
      const failure = signal.aborted ? undefined : await this.#try(health.probe, health.timeoutMs, signal);
      if (signal.aborted) return undefined;
      this.probed = true;
      if (!failure) failures = 0;
      else if (failure.wasRun) failures += 1;
      if (failures >= health.failures)
        return `${this.problem}${failures > 1 ? `, ${failures} times in a row` : ""}`;
    }
  }

  async #try(probe: Probe, timeoutMs: number, signal: AbortSignal): Promise<ProbeFailure | undefined> {
    const limit = childController(signal);
    const lastStartMs = this.#clock.nowMs() + timeoutMs * MOST_OUTRUN_TIMEOUTS;
    let cancelTimer = (): void => {};
    const startTimer = (): void => {
      cancelTimer();
      cancelTimer = this.#clock.at(this.#clock.nowMs() + timeoutMs, () => limit.abort());
      this.#lateAtMs.probe = this.#clock.nowMs() + timeoutMs * LATE.probe;
    };
    const onOutrun = (): void => {
      if (this.#clock.nowMs() < lastStartMs) startTimer();
    };
    startTimer();
    const failure = await tryProbe(this.#run, probe, limit.signal, (address) =>
      new Acceptance(this.#run, this.#context).connectTo(address, limit.signal, onOutrun),
    );
    this.#lateAtMs.probe = undefined;
    cancelTimer();
    limit.abort();
    if (!signal.aborted) this.problem = failure && this.#context.mask(failure.problem);
    return failure;
  }
}
