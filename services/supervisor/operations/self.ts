// What a run may ask for itself: a rest, or a restart.

import { MAX_NOTE_BYTES, NOTE_TOO_LONG } from "../../../lib/restart-note.ts";
import { RpcError } from "../../../lib/rpc/errors.ts";
import { invalid, notFound, refusal } from "../../../lib/rpc/refusals.ts";
import type { Runner } from "../runs/runner.ts";
import type { Driver } from "../state/driver.ts";
import type { Journal } from "../state/journal.ts";
import { requireSaved, type Store } from "../state/store.ts";
import { ancestorsOf, hasRole, isLive, isUp, type Node } from "../tree/model.ts";
import { isOwn } from "../tree/scope.ts";
import { kindOf } from "../tree/wording.ts";
import type { Checks } from "./checks.ts";
import { checkRestLength, refuseIfBlocked } from "./control.ts";

/** How long a run has to read its answer before it is told to stop. */
const ANSWER_MS = 250;
const QUOTED_CHARACTERS = 200;

export interface Asker {
  readonly path: string;
  readonly run: number;
}

interface SelfDeps {
  readonly driver: Driver;
  readonly runner: Runner;
  readonly journal: Journal;
  readonly store: Store;
  readonly checks: Checks;
  readonly mask: (text: string) => string;
}

function isRestartingItself({ stop, dueRestart, other }: Node, run: number): boolean {
  const causes = [stop?.cause, dueRestart?.cause, other && other.run > run ? other.cause : undefined];
  return causes.some((cause) => cause && kindOf(cause) === "self_restart");
}

export class SelfRequests {
  readonly #deps: SelfDeps;
  /** The run whose request is being dispatched. */
  #answering: number | undefined;

  constructor(deps: SelfDeps) {
    this.#deps = deps;
  }

  /** Carries out the tree's stop of a run. One that has just asked for it is first given time to read the answer. */
  stop(run: number): void {
    const { runner } = this.#deps;
    if (run === this.#answering) setTimeout(() => runner.stop(run), ANSWER_MS);
    else runner.stop(run);
  }

  rest(asker: Asker, forMs: number): void {
    checkRestLength(forMs);
    const node = this.#nodeOf(asker, "rest");
    const isReplacement = node.other?.run === asker.run && node.other.kind === "starting";
    if (!isReplacement) this.#requireCurrent(node, asker);
    if (node.held || node.leaving || node.rests?.some(({ by }) => by === "hand"))
      throw refusal("STOPPING", `${asker.path} is already being stopped, by hand or by a reload`);
    this.#dispatch({ type: "own_rest", ...asker, forMs, hasAsked: true });
  }

  /** Returns how long the next run is held back, if it is. */
  async restart(asker: Asker, note: string, signal: AbortSignal): Promise<number | undefined> {
    const { checks, driver, journal, mask, runner } = this.#deps;
    const { path, run } = asker;
    if (Buffer.byteLength(note) > MAX_NOTE_BYTES) throw invalid("NOTE_TOO_LONG", NOTE_TOO_LONG);
    if (this.#isUnderWay(asker)) return this.#delayMsAt(path);
    await refuseIfBlocked(driver, [path], signal);
    try {
      await checks.require(
        checks.ofRestart([this.#nodeOf(asker, "restart")]),
        `${path} was not restarted`,
        signal,
      );
    } catch (error) {
      if (error instanceof RpcError && error.reason === "CHECK_FAILED")
        journal.record({
          kind: "notice",
          path,
          run,
          message: "asked to be restarted, and its check hook refused",
        });
      throw error;
    }
    if (this.#isUnderWay(asker)) return this.#delayMsAt(path);
    runner.runs.get(run)?.run.save({ note });
    const line = mask(note).replace(/\s+/g, " ").trim();
    const quoted = line.length > QUOTED_CHARACTERS ? `${line.slice(0, QUOTED_CHARACTERS)}…` : line;
    if (quoted)
      journal.record({ kind: "notice", path, run, message: `left a note for its next run: ${quoted}` });
    this.#dispatch({ type: "own_restart", path, run });
    return this.#delayMsAt(path);
  }

  /** Whether this run's restart has been accepted already. Throws if it cannot be. */
  #isUnderWay(asker: Asker): boolean {
    const node = this.#nodeOf(asker, "restart");
    this.#requireCurrent(node, asker);
    if (isRestartingItself(node, asker.run)) return true;
    if ([node, ...ancestorsOf(this.#deps.driver.tree, node)].some(({ phase, stop }) => stop || !isUp(phase)))
      throw refusal("STOPPING", `${asker.path} is already being stopped`);
    return false;
  }

  #delayMsAt(path: string): number | undefined {
    const { tree, clock } = this.#deps.driver;
    const end = tree.nodes.get(path)?.rests?.find(({ by }) => by === "loop")?.end;
    return end ? Math.max(end.atMs - clock.nowMs(), 0) : undefined;
  }

  #nodeOf({ path }: Asker, verb: "rest" | "restart"): Node {
    const what = verb === "rest" ? "rest" : "restart itself";
    if (isOwn(path))
      throw refusal("NOT_A_PROGRAM", `only a program under \`children\` can ${what}, and ${path} is not one`);
    const node = this.#deps.driver.tree.nodes.get(path);
    if (node?.spec.kind !== "process")
      throw notFound("NO_SUCH_CHILD", `there is no process at "${path.slice(0, QUOTED_CHARACTERS)}"`);
    if (hasRole(node, "on_demand"))
      throw refusal(
        "NOT_A_PROGRAM",
        `${path} runs only for the client that is attached, so it cannot ${what}`,
      );
    return node;
  }

  #requireCurrent({ lastRun, phase }: Node, { path, run }: Asker): void {
    if (run !== lastRun || !isLive(phase))
      throw refusal("NOT_CURRENT_RUN", `run ${run} is not the current run of ${path}`);
  }

  #dispatch(event: Parameters<Driver["post"]>[0] & Asker): void {
    const { driver, store } = this.#deps;
    this.#answering = event.run;
    driver.dispatch(event);
    this.#answering = undefined;
    requireSaved(store, "it has taken effect, but a new supervisor would not know of it");
  }
}
