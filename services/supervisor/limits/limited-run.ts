import { sleep } from "../../../lib/async/wait.ts";
import type { SteadyClock } from "../../../lib/clock.ts";
import type { LimitsConfig } from "../../../lib/config/types.ts";
import type { Confinement } from "../../../lib/os/confinement.ts";
import type { ProcessHost, ProcessId } from "../../../lib/os/os.ts";
import { canonical } from "../config/recipes.ts";
import type { Run } from "../runs/run.ts";
import { cycleOf, debtAfter, PERIOD_MS } from "./core/budget.ts";
import { Judge } from "./core/judge.ts";

const LONGEST_PAUSE_MS = 250;
/** A pause takes at most this share of a probe's or a heartbeat's timeout. */
const PAUSE_SHARE = 1 / 4;
/** A family is followed closely from when it uses this share of its CPU limit, until it has long been under it. */
const BUSY = { share: 0.5, lastsMs: 3000 } as const;
/** However large the families are, measuring their memory exactly takes at most this share of our time. */
const EXACT_SHARE = 1 / 20;
/** After a pause, the waits before each further SIGCONT. */
const SIGCONT_DELAYS_MS = [20, 200, 2000];

export interface LimitedRunContext {
  readonly host: ProcessHost;
  readonly clock: SteadyClock;
}

/** One run that the limiter follows: what it uses, which caps the host has for it, and the throttling of its CPU. */
export class LimitedRun {
  readonly run: Run;
  readonly judge = new Judge();
  /** As of the last sample. */
  members: readonly ProcessId[] = [];
  /** It is being ended for a breach. */
  isEnding = false;
  readonly #context: LimitedRunContext;
  /** Whether a probe, a heartbeat or its readiness is running late, which throttling must not make worse. */
  readonly #isLate: () => boolean;
  #confinement: Confinement | undefined;
  /** It was adopted with limits, so the host may hold some that the config has since dropped. */
  #mayHaveStaleCaps: boolean;
  /** While it is late or stopping, its CPU is not limited. */
  #isCpuExempt = false;
  #stopping = false;
  #busyUntilMs = 0;
  #throttling: AbortController | undefined;
  #resume: (() => void) | undefined;
  #sigcontTimer: NodeJS.Timeout | undefined;
  #exact = { bytes: 0, residentBytes: 0, staleAtMs: 0 };

  constructor(
    context: LimitedRunContext,
    run: Run,
    confinement: Confinement | undefined,
    isLate: () => boolean,
  ) {
    this.#context = context;
    this.run = run;
    this.#confinement = confinement;
    this.#isLate = isLate;
    this.#mayHaveStaleCaps = confinement === undefined && this.limits !== undefined;
  }

  get limits(): LimitsConfig | undefined {
    return this.run.recipe.program.limits;
  }

  /**
   * Gives the host the run's confinement, if it has changed. `evenIfSame` forces that, for when the overall caps have
   * changed.
   */
  confine(confinement: Confinement | undefined, evenIfSame: boolean): void {
    const before = this.#confinement;
    const isSame = !this.#mayHaveStaleCaps && canonical(confinement) === canonical(before);
    if (isSame && !(evenIfSame && confinement)) return;
    const { host } = this.#context;
    // The last supervisor may have died during a pause or just after one, and left a process stopped.
    if (
      this.#mayHaveStaleCaps &&
      confinement?.caps.cpu &&
      host.confiner.abilities().limits.cpu.by === "pausing"
    )
      this.#resendSigcont();
    this.#mayHaveStaleCaps = false;
    this.#confinement = confinement;
    this.members = host.families([this.run.record]).get(this.run.id) ?? [];
    if (confinement?.caps.cpu !== before?.caps.cpu) {
      this.judge.forgetCpu();
      this.#endThrottling();
    }
    this.#applyCaps();
  }

  /**
   * The family's memory, with shared pages counted once. That is slow to measure, so unless `afresh` is set, it may
   * return an earlier measurement plus the growth in resident memory since. `among` is how many families need
   * measuring.
   */
  exactMemory(residentBytes: number, among: number, afresh: boolean): number {
    const { clock, host } = this.#context;
    const beganMs = clock.nowMs();
    if (afresh || beganMs >= this.#exact.staleAtMs) {
      const bytes = host.confiner.exactMemory(this.members);
      const staleAtMs = beganMs + ((clock.nowMs() - beganMs) * among) / EXACT_SHARE;
      this.#exact = { bytes, residentBytes, staleAtMs };
    }
    return this.#exact.bytes + Math.max(residentBytes - this.#exact.residentBytes, 0);
  }

  /** Call it after each sample. A family that uses little CPU costs nothing more. */
  throttleIfBusy(): void {
    const { clock, host } = this.#context;
    const percent = this.#confinement?.caps.cpu;
    const { cpuMs, spanMs } = this.judge.recent;
    if (percent === undefined || this.#stopping || cpuMs <= (spanMs * percent * BUSY.share) / 100) return;
    this.#busyUntilMs = clock.nowMs() + BUSY.lastsMs;
    const { by } = host.confiner.abilities().limits.cpu;
    if (this.#throttling || (by !== "pausing" && by !== "system")) return;
    this.#throttling = new AbortController();
    const { signal } = this.#throttling;
    void (by === "pausing" ? this.#pauseInCycles(percent, signal) : this.#exemptWhileLate(signal));
  }

  /** Lets it run freely from now on, so that it can stop within its timeout. */
  unthrottle(): void {
    this.#stopping = true;
    this.#endThrottling();
    this.#setCpuExempt(true);
  }

  /** Its family is gone, or this supervisor is going. */
  leave(): void {
    this.#stopping = true;
    this.#endThrottling();
    clearTimeout(this.#sigcontTimer);
  }

  #endThrottling(): void {
    this.#throttling?.abort();
    this.#throttling = undefined;
    this.#wake();
  }

  #wake(): void {
    if (!this.#resume) return;
    this.#resume();
    this.#resume = undefined;
    this.#resendSigcont();
  }

  /**
   * Sends SIGCONT again, several times. A wrapper such as `su` or `script` stops itself when it sees that its child
   * was stopped.
   */
  #resendSigcont([delayMs, ...later] = SIGCONT_DELAYS_MS): void {
    clearTimeout(this.#sigcontTimer);
    if (delayMs === undefined) return;
    this.#sigcontTimer = setTimeout(() => {
      for (const member of this.members) this.#context.host.signal(member, "SIGCONT");
      this.#resendSigcont(later);
    }, delayMs);
  }

  #setCpuExempt(isExempt: boolean): void {
    if (isExempt === this.#isCpuExempt) return;
    this.#isCpuExempt = isExempt;
    if (this.#confinement?.caps.cpu !== undefined) this.#applyCaps();
  }

  #applyCaps(): void {
    const { cpu, ...rest } = this.#confinement?.caps ?? {};
    const caps = cpu === undefined || this.#isCpuExempt ? rest : { ...rest, cpu };
    this.#context.host.confiner.updateCaps(this.run.id, this.members, { ...this.#confinement, caps });
  }

  /** For when the system does the throttling. It lifts the CPU cap while a probe or a heartbeat is late. */
  async #exemptWhileLate(signal: AbortSignal): Promise<void> {
    while (!signal.aborted) {
      this.#setCpuExempt(this.#isLate());
      if (!this.#isCpuExempt && this.#context.clock.nowMs() > this.#busyUntilMs) return this.#endThrottling();
      await sleep(Math.min(PERIOD_MS, this.#longestPauseMs()), signal);
    }
  }

  async #pauseInCycles(percent: number, signal: AbortSignal): Promise<void> {
    const { clock, host } = this.#context;
    const look = (): { atMs: number; cpuMs: number } => ({
      atMs: clock.nowMs(),
      cpuMs: host.usage(this.members).cpuMs,
    });
    let debtMs = debtAfter(0, this.judge.recent.cpuMs, this.judge.recent.spanMs, percent);
    for (let last = look(); clock.nowMs() <= this.#busyUntilMs; ) {
      if (this.#isLate()) debtMs = 0;
      const { pauseMs, runMs } = cycleOf(debtMs, percent, this.#longestPauseMs());
      if (pauseMs >= 1) {
        clearTimeout(this.#sigcontTimer);
        this.#resume = host.confiner.pause(this.run.id, this.members);
        await sleep(pauseMs, signal);
        if (signal.aborted) return;
        this.#wake();
      }
      await sleep(runMs, signal);
      if (signal.aborted) return;
      const now = look();
      debtMs = debtAfter(debtMs, Math.max(now.cpuMs - last.cpuMs, 0), now.atMs - last.atMs, percent);
      last = now;
    }
    this.#endThrottling();
  }

  #longestPauseMs(): number {
    const { health, heartbeat } = this.run.recipe.program;
    const timeoutsMs = [health?.timeoutMs, heartbeat?.timeoutMs].flatMap((ms) =>
      ms ? ms * PAUSE_SHARE : [],
    );
    return Math.min(LONGEST_PAUSE_MS, ...timeoutsMs);
  }
}
