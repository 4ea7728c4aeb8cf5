/** TCP waits about this long at most between two attempts to connect. */
const LONGEST_SETTLING_MS = 60_000;

/** What the calls to one peer have shown of it. Time is an argument. */
export class Reachability {
  /** Since when it has answered, or has not. Undefined until a call has ended. */
  sinceMs: number | undefined;
  /** Why it does not answer. */
  problem: string | undefined;
  /** Set while it is known to have another secret, when its answers count for nothing. */
  hasOtherSecret = false;
  #settledAtMs = 0;

  get isAnswering(): boolean {
    return this.sinceMs !== undefined && this.problem === undefined;
  }

  answered(nowMs: number): void {
    if (this.isAnswering || this.hasOtherSecret) return;
    const outageMs = nowMs - (this.sinceMs ?? nowMs);
    this.#settledAtMs = Math.max(this.#settledAtMs, nowMs + Math.min(outageMs, LONGEST_SETTLING_MS));
    [this.sinceMs, this.problem] = [nowMs, undefined];
  }

  failed(problem: string, askedAtMs: number): void {
    if (this.problem === undefined) this.sinceMs = askedAtMs;
    this.problem = problem;
  }

  /**
   * Whether any other program on this machine must have got through by now, too. TCP doubles its wait
   * at each loss, so a connection can stay silent after an outage for as long again as the outage lasted.
   */
  isSettled(nowMs: number): boolean {
    return this.isAnswering && nowMs >= this.#settledAtMs;
  }
}
