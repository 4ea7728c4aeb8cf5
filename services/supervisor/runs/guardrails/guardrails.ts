import { childController } from "../../../../lib/async/wait.ts";
import type { SteadyClock } from "../../../../lib/clock.ts";
import { canonical } from "../../config/recipes.ts";
import type { TreeEvent } from "../../tree/model.ts";
import { LogPattern } from "../probes/log-pattern.ts";
import type { Run } from "../run.ts";
import { OldMatch } from "./core/old-match.ts";
import { ProgressWatch } from "./progress.ts";

/** Applies a run's `progress` and `rest.log`. It reports to the tree, and stops nothing itself. */
export class Guardrails {
  progress: ProgressWatch | undefined;
  readonly #run: Run;
  readonly #clock: SteadyClock;
  readonly #post: (event: TreeEvent) => void;
  readonly #ended: AbortSignal;
  #progressRound: AbortController | undefined;
  #log: { readonly source: string; readonly pattern: LogPattern } | undefined;
  #oldMatch: OldMatch | undefined;

  /** `ended` fires when the run begins to stop. */
  constructor(run: Run, clock: SteadyClock, post: (event: TreeEvent) => void, ended: AbortSignal) {
    this.#run = run;
    this.#clock = clock;
    this.#post = post;
    this.#ended = ended;
  }

  get problem(): string | undefined {
    return this.#log?.pattern.state === "too_slow"
      ? "its `rest.log` pattern took too long on a line, and is no longer tried; simplify it"
      : undefined;
  }

  /** Takes in the run's present settings. Progress is timed once it is ready, which a set-up step never is. */
  follow(isReady: boolean): void {
    const { progress, rest, ready } = this.#run.recipe.program;
    this.#followLog(rest?.log ?? undefined);
    const config = isReady || ready.kind === "exit" ? progress : undefined;
    if (canonical(config ?? null) === canonical(this.progress?.config ?? null)) return;
    this.#progressRound?.abort();
    this.progress = config && new ProgressWatch(this.#run, config, this.#clock);
    if (!this.progress) return;
    this.#progressRound = childController(this.#ended);
    const { path, id: run } = this.#run;
    void this.progress.untilStalled(this.#progressRound.signal).then((fault) => {
      if (fault) this.#post({ type: "faulted", path, run, fault });
    });
  }

  #followLog(source: string | undefined): void {
    if (source === this.#log?.source) return;
    const { listeners } = this.#run.streams;
    this.#log = source === undefined ? undefined : { source, pattern: new LogPattern(source) };
    this.#oldMatch = this.#isOnScreen() ? new OldMatch() : undefined;
    if (this.#log) listeners.add(this.#read);
    else listeners.delete(this.#read);
  }

  #isOnScreen(): boolean {
    const { terminal } = this.#run.streams;
    if (!terminal || !this.#log) return false;
    const pattern = new LogPattern(this.#log.source);
    pattern.read(terminal.text, "screen");
    return pattern.state === "found";
  }

  /** It listens to the very end, since a program that meets a quota often says so and exits at once. */
  readonly #read = (text: string, source: string): void => {
    const { path, id: run, recipe, streams } = this.#run;
    if (this.#oldMatch?.isOver(() => this.#isOnScreen(), this.#clock.nowMs()) === false) return;
    this.#log?.pattern.read(text, source);
    if (this.#log?.pattern.state !== "found" || !recipe.program.rest) return;
    streams.listeners.delete(this.#read);
    this.#post({ type: "own_rest", path, run, forMs: recipe.program.rest.forMs, hasAsked: false });
  };
}
