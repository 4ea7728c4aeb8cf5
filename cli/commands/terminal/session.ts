// `attach` for a child that has a terminal.
import type { Exit } from "../../../gen/heartwood/supervisor/v1/supervisor_pb.ts";
import { childController, sleep } from "../../../lib/async/wait.ts";
import { isInterruption } from "../../../lib/rpc/errors.ts";
import { sequenceOf } from "../../../lib/terminal/keys.ts";
import type { Connection } from "../../connection.ts";
import { CommandError, EXIT } from "../../exit.ts";
import { inert, write } from "../../output/terminal.ts";
import { follow, type Supervisor } from "../../supervisor.ts";
import { OwnTerminal } from "./own-terminal.ts";

/** What was typed just before the key that detaches has this long to be sent. */
const LAST_INPUT_MS = 100;

export interface SessionOptions {
  readonly readOnly?: boolean;
  readonly detachKey: string;
}

/** Shows one run's terminal. It connects again whenever the supervisor is replaced. */
class Session {
  /** How the run ended, if the session saw that. A watcher is told only that it did. */
  end: Exit | "unknown" | undefined;
  readonly #path: string;
  readonly #own: OwnTerminal;
  readonly #signal: AbortSignal;
  #run: number | undefined;
  #greeting: string | undefined;

  constructor(path: string, own: OwnTerminal, signal: AbortSignal, greeting: string) {
    this.#greeting = greeting;
    this.#path = path;
    this.#own = own;
    this.#signal = signal;
  }

  async attach(supervisor: Supervisor): Promise<void> {
    const own = this.#own;
    const call = childController(this.#signal);
    let [size, isJoined] = [own.size, false];
    const first = { path: this.#path, size };
    const next = () => {
      if (size === own.size) {
        // Nothing is typed until it is known to go to the same run.
        const stdin = isJoined ? own.nextInput() : undefined;
        return stdin && { stdin };
      }
      size = own.size;
      return { size };
    };
    async function* requests() {
      yield first;
      yield* own.changed.stream(next, call.signal);
    }
    try {
      for await (const { message } of supervisor.attach(requests(), { signal: call.signal })) {
        if (message.case === "run") {
          if (!this.#join(message.value, true)) return;
          isJoined = true;
          own.changed.notify();
        }
        if (message.case === "stdout") await this.#draw(message.value);
        if (message.case === "exit") this.end = message.value;
      }
    } finally {
      call.abort();
    }
  }

  /** Returns early when the screen must be drawn afresh, which takes a new call. */
  async watch(supervisor: Supervisor): Promise<void> {
    const own = this.#own;
    const call = childController(this.#signal);
    const { size } = own;
    void own.changed.until(() => size !== own.size, call.signal).then(() => call.abort());
    try {
      for await (const { run, drawing } of supervisor.watchScreen(
        { path: this.#path, size },
        { signal: call.signal },
      )) {
        if (!this.#join(run, false)) return;
        await this.#draw(drawing);
      }
      if (!call.signal.aborted) this.end = "unknown";
    } catch (error) {
      if (!call.signal.aborted) throw error;
    } finally {
      call.abort();
    }
  }

  async #draw(drawing: Uint8Array): Promise<void> {
    if (this.#own.detached.aborted) return;
    await write(drawing);
    if (this.#greeting) this.#own.showNote(this.#greeting, true);
    this.#greeting = undefined;
  }

  /** False if it is another run than the one that was shown before. */
  #join(run: number, types: boolean): boolean {
    this.#run ??= run;
    this.#own.take(types);
    if (run !== this.#run) this.end = "unknown";
    return run === this.#run;
  }
}

/** Resolves to how the run ended, or to undefined if the user detached. */
export async function showTerminal(
  connection: Connection,
  path: string,
  { readOnly, detachKey }: SessionOptions,
): Promise<Exit | "unknown" | undefined> {
  const own = new OwnTerminal([sequenceOf(detachKey) ?? "", ...(readOnly ? ["q", "\x03"] : [])]);
  const over = childController();
  own.detached.addEventListener("abort", () => {
    own.giveBack();
    void sleep(LAST_INPUT_MS).then(() => over.abort());
  });
  const way = `${detachKey.replace(/^C-/i, "Ctrl-")} detaches.`;
  const session = new Session(path, own, over.signal, readOnly ? `Read-only. ${way}` : way);
  const show = async (supervisor: Supervisor): Promise<void> => {
    try {
      while (!session.end && !over.signal.aborted)
        await (readOnly ? session.watch(supervisor) : session.attach(supervisor));
    } catch (error) {
      if (isInterruption(error)) own.showNote(`Waiting for the supervisor. ${way}`);
      throw error;
    }
  };
  try {
    await follow(connection, show, over.signal);
  } finally {
    own.giveBack();
  }
  if (own.detached.aborted) console.error(`Detached from ${inert(path)}.`);
  else if (!session.end) throw new CommandError("Heartwood has shut down", EXIT.notRunning);
  return own.detached.aborted ? undefined : session.end;
}
