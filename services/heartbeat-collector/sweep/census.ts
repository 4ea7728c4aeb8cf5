import { Notifier } from "../../../lib/async/notifier.ts";
import type { Member } from "../core/verdicts.ts";

export interface Settings {
  readonly intervalMs: number;
  readonly unownedPaths: readonly string[];
  readonly deadmanUrl: string;
  readonly deadmanProxy: string;
  readonly deadmanProblem: string;
}

export interface CensusUpdate {
  readonly settings: Settings | undefined;
  readonly members: readonly Member[];
  readonly removed: readonly string[];
  readonly round: number;
  readonly nextRun: number;
}

/** What one stream from the supervisor has told. Only one round is out at a time. */
export class Census {
  readonly members = new Map<string, Member>();
  /** Notified when a round is asked for or answered, and when the stream ends. */
  readonly changed = new Notifier();
  readonly signal: AbortSignal;
  settings: Settings | undefined;
  nextRun = 0;
  #ordered: readonly Member[] | undefined;
  #asked = 0;
  #sent = 0;
  #answered = 0;

  /** The signal fires when the stream ends. */
  constructor(signal: AbortSignal) {
    this.signal = signal;
  }

  /** The members by path. It is the same array until one of them changes. */
  get ordered(): readonly Member[] {
    this.#ordered ??= [...this.members.values()].sort((a, b) => (a.path < b.path ? -1 : 1));
    return this.#ordered;
  }

  /** Brings the members up to date. False if the stream ends first. */
  refresh(): Promise<boolean> {
    this.#asked = (this.#asked % 2 ** 31) + 1;
    this.changed.notify();
    return this.changed.until(() => this.#answered === this.#asked, this.signal);
  }

  takeRound(): { round: number } | undefined {
    if (this.#sent === this.#asked) return undefined;
    this.#sent = this.#asked;
    return { round: this.#sent };
  }

  apply({ settings, members, removed, round, nextRun }: CensusUpdate): void {
    this.settings = settings ?? this.settings;
    if (members.length + removed.length > 0) this.#ordered = undefined;
    for (const path of removed) this.members.delete(path);
    for (const member of members) this.members.set(member.path, member);
    if (round === 0) return;
    this.#answered = round;
    this.nextRun = nextRun;
    this.changed.notify();
  }
}
