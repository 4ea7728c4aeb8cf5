import { byToken } from "../../../lib/access/tokens.ts";
import { RpcError, Status } from "../../../lib/rpc/errors.ts";
import type { Node, Note } from "../tree/model.ts";
import { ChangeWatch, type Targets, type WatchDeps } from "./change-watch.ts";
import type { Outcome } from "./core/outcome.ts";
import { describeHalt, NOTHING_WRONG } from "./core/outcome.ts";

/** Who asks for a change, and how they wait for it. */
export interface Waiting {
  /** The name of the caller's token. */
  readonly token?: string;
  readonly noWait: boolean;
  readonly signal: AbortSignal;
}

/** The commands that are under way, and that wait to be told how they went. */
export class Changes {
  readonly #deps: WatchDeps;
  readonly #mask: (text: string) => string;
  readonly #watches = new Set<ChangeWatch>();

  constructor(deps: WatchDeps, mask: (text: string) => string) {
    this.#deps = deps;
    this.#mask = mask;
  }

  follow(notes: readonly Note[]): void {
    for (const watch of this.#watches) for (const note of notes) watch.onNote(note);
  }

  /** Gives a named token's change an event of its own, since the change may start or stop no run. */
  attribute(token: string | undefined, path: string, text: string): void {
    if (token)
      this.#deps.journal.record({ kind: "notice", path, run: 0, message: text + byToken(token), token });
  }

  /** Begins to follow a command. Call `forget` when it has its answer. */
  watch(what: string, joins: readonly Node[] = []): ChangeWatch {
    const watch = new ChangeWatch(this.#deps, what, joins);
    this.#watches.add(watch);
    return watch;
  }

  forget(watch: ChangeWatch): void {
    this.#watches.delete(watch);
  }

  /**
   * Calls `act`, which makes the change and returns what to wait for. Unless `noWait` is set, it then waits for the
   * outcome.
   */
  async carryOut(
    { what, joins }: { readonly what: string; readonly joins?: readonly Node[] },
    { noWait, signal }: Waiting,
    act: () => Targets,
  ): Promise<Outcome> {
    const watch = this.watch(what, joins);
    try {
      const targets = act();
      const drained = targets.pools && this.#deps.pools.settle();
      if (noWait) return NOTHING_WRONG;
      await drained;
      const outcome = await watch.outcome(targets, signal);
      if (watch.halt === undefined) return outcome;
      throw new RpcError(
        Status.ABORTED,
        "ROLL_HALTED",
        describeHalt(watch.halt, outcome.failures, this.#mask),
      );
    } finally {
      this.forget(watch);
    }
  }
}
