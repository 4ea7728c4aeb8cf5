import { randomUUID } from "node:crypto";
import { join } from "node:path";
import { createInterface } from "node:readline";
import { setImmediate as nextTurn } from "node:timers/promises";
import type { Environment } from "../../../../lib/config/environment.ts";
import { messageOf } from "../../../../lib/errors.ts";
import { thisInstallation } from "../../../../lib/instance/installation.ts";
import { describeExit } from "../../../../lib/os/exit.ts";
import type { OperatingSystem } from "../../../../lib/os/os.ts";
import { MARK_VARIABLE, Subprocesses } from "../../../../lib/os/subprocesses.ts";
import { spendReportOf } from "../../../../lib/spend/report.ts";
import { logPrefixOf } from "../../../../lib/tasks/id.ts";
import { clip, MAX_DATA_BYTES, MAX_PROGRESS_CHARACTERS, tooLarge } from "../../../../lib/tasks/limits.ts";
import { type Piped, spawnPiped } from "../piped.ts";
import { failure, type Reporter, type Result, type Runner, type Running, type TaskInput } from "../runner.ts";
import { sendForTask } from "../spend.ts";
import { tryLaterOf } from "../try-later.ts";
import {
  dataOf,
  type Ended,
  encodedOf,
  type FromPython,
  MESSAGE_PREFIX,
  type PythonSetup,
  type ToPython,
} from "./protocol.ts";

const STDERR_TAIL_BYTES = 8192;
/** For an aborted task to end its subprocesses, and for the process to run its exit handlers. */
const GRACE_MS = 1000;
/**
 * An event loop that leaves an abort unanswered for this long is blocked. It is below the pool-manager's grace, which
 * would otherwise charge a timeout to every task on that loop.
 */
const HUNG_MS = 2000;

export interface PythonOptions extends Pick<PythonSetup, "module" | "pool" | "overlap"> {
  readonly python: string;
  readonly os: OperatingSystem;
}

/** How the process ended. `stderr` is the end of what it wrote since it was last idle. */
export interface Death {
  readonly message: string;
  readonly stderr: string;
}

interface Attempt {
  readonly reporter: Reporter;
  readonly resolve: (result: Result) => void;
  readonly mark: string;
  /** Runs from an abort until its answer, and from then until the attempt's subprocesses are killed. */
  timer?: NodeJS.Timeout;
}

function resultOf(ended: Ended): Result {
  if ("error" in ended) {
    const { message, stack, permanent, hints } = ended.error;
    return failure(message, stack, permanent, permanent ? undefined : tryLaterOf(hints, Date.now()));
  }
  const { value } = ended;
  return "size" in value
    ? failure(tooLarge("its result", value.size), "", true)
    : { value: encodedOf(value) };
}

/** Resolves once a checkpoint or a report of spending is on disk. */
async function store(message: FromPython & { kind: "save" | "spend" }, reporter: Reporter): Promise<void> {
  if (message.kind === "spend")
    return sendForTask(spendReportOf(message.meter, message.amount, { id: message.id ?? undefined }));
  if ("size" in message.value) throw new Error(tooLarge("the checkpoint", message.value.size));
  return reporter.save(encodedOf(message.value));
}

/** Why a process that died before it was ready could not start. The last line of a traceback has the error. */
export function startFailure({ message, stderr }: Death): string {
  const lastLine = stderr.split("\n").at(-1)?.trim();
  return lastLine ? `${message}: ${lastLine}` : message;
}

/** A long-lived Python process that runs a module's tasks. Those that it holds when it dies get no result from here. */
export class PythonProcess implements Runner {
  /** Resolves to true once it has imported the module, or to false if it has died instead. */
  readonly ready: Promise<boolean>;
  /** Resolves once it and all its subprocesses are gone. */
  readonly ended: Promise<Death>;
  readonly #overlap: boolean;
  readonly #mark = randomUUID();
  readonly #subprocesses = new Subprocesses();
  readonly #attempts = new Map<number, Attempt>();
  #piped: Piped | undefined;
  #onReady = (_: boolean): void => {};
  #lastNumber = 0;
  #stderr = Buffer.alloc(0);
  #isHung = false;

  constructor(options: PythonOptions) {
    this.#overlap = options.overlap;
    this.ready = new Promise((resolve) => {
      this.#onReady = resolve;
    });
    this.ended = this.#run(options)
      // The program is not named, since a variable's value may have been filled into it.
      .catch((error) => `its Python interpreter ${messageOf(error)}; name one with the pool's \`python\``)
      .then((message) => {
        this.#onReady(false);
        for (const { timer } of this.#attempts.values()) clearTimeout(timer);
        return { message, stderr: this.#stderr.toString().trimEnd() };
      });
  }

  start({ payload, saved, ...input }: TaskInput, reporter: Reporter): Running {
    const number = ++this.#lastNumber;
    // A mark covers all that begin with it, so it ends with a dot.
    const mark = `${this.#mark}.${number}.`;
    if (this.#attempts.size === 0) this.#stderr = this.#stderr.subarray(0, 0);
    const result = new Promise<Result>((resolve) => this.#attempts.set(number, { reporter, resolve, mark }));
    this.#send({
      kind: "task",
      number,
      ...input,
      payload: dataOf(payload),
      saved: saved === undefined ? undefined : dataOf(saved),
      logPrefix: logPrefixOf(input.taskId),
      mark,
    });
    return { result, abort: () => this.#abort(number) };
  }

  kill(): void {
    this.#piped?.group.kill();
  }

  /** Lets it exit by itself, so that its exit handlers run. */
  async close(): Promise<void> {
    this.#piped?.streams[0].destroy();
    const timer = setTimeout(() => this.kill(), GRACE_MS);
    await this.ended;
    clearTimeout(timer);
  }

  /** Resolves to how it ended. */
  async #run({ python, os, module, pool, overlap }: PythonOptions): Promise<string> {
    const setup: PythonSetup = {
      ...{ module, pool, overlap },
      ...{ prefix: MESSAGE_PREFIX, markVariable: MARK_VARIABLE, maxBytes: MAX_DATA_BYTES },
    };
    const argv = [python, join(thisInstallation().folder, "python-worker", "main.py"), JSON.stringify(setup)];
    this.#piped = spawnPiped(os, argv, { ...(process.env as Environment), [MARK_VARIABLE]: this.#mark });
    const { group, streams, drain, close } = this.#piped;
    const [, stdout, stderr] = streams;
    createInterface({ input: stdout })
      .on("line", (line) => this.#read(line))
      .on("error", () => {});
    stderr.on("data", (chunk: Buffer) => {
      this.#stderr = Buffer.concat([this.#stderr, chunk]).subarray(-STDERR_TAIL_BYTES);
      // A task that prints faster than the log is written must wait, and not fill this process's memory.
      stderr.pause();
      process.stderr.write(chunk, () => stderr.resume());
    });
    try {
      const exit = await group.ended;
      await this.#subprocesses.end({ mark: this.#mark, pids: [] });
      await drain();
      // The tasks whose results came last must be seen to have ended.
      await nextTurn();
      return `its Python process ${this.#isHung ? "had its event loop blocked" : describeExit(exit)}`;
    } finally {
      close();
    }
  }

  #send(message: ToPython): void {
    this.#piped?.streams[0].write(`${JSON.stringify(message)}\n`);
  }

  #abort(number: number): void {
    const attempt = this.#attempts.get(number);
    if (!attempt || attempt.timer) return;
    this.#send({ kind: "abort", number });
    if (!this.#overlap) return;
    const killIfSilent = (): void => {
      if (!this.#attempts.has(number) || attempt.timer !== timer) return;
      this.#isHung = true;
      this.kill();
    };
    // If it is this process that has stalled, the answer is in the pipe, and is read before the immediates run.
    const timer = setTimeout(() => setImmediate(killIfSilent), HUNG_MS);
    attempt.timer = timer;
  }

  #read(line: string): void {
    const at = line.indexOf(MESSAGE_PREFIX);
    const stray = at === -1 ? line : line.slice(0, at);
    if (stray) console.error(stray);
    if (at === -1) return;
    let message: FromPython;
    try {
      message = JSON.parse(line.slice(at + MESSAGE_PREFIX.length));
    } catch {
      // It was killed in the middle of a message, or else cannot be trusted with another.
      this.kill();
      return;
    }
    this.#receive(message);
  }

  #receive(message: FromPython): void {
    if (message.kind === "ready") {
      this.#onReady(true);
      return;
    }
    const { number } = message;
    const attempt = this.#attempts.get(number);
    if (!attempt) return;
    const { reporter, mark } = attempt;
    if (message.kind === "progress")
      reporter.progress(message.fraction, clip(message.message, MAX_PROGRESS_CHARACTERS));
    else if (message.kind === "save" || message.kind === "spend") {
      const answer = (error?: string): void =>
        this.#send({ kind: "saved", number, save: message.save, error });
      store(message, reporter).then(
        () => answer(),
        (error) => answer(messageOf(error)),
      );
    } else if (message.kind === "aborting") {
      clearTimeout(attempt.timer);
      const pids = message.pids ?? [];
      attempt.timer = setTimeout(() => void this.#subprocesses.end({ mark, pids }), GRACE_MS);
    } else {
      clearTimeout(attempt.timer);
      this.#attempts.delete(number);
      const result = resultOf(message);
      if (message.pids === null) attempt.resolve(result);
      else void this.#subprocesses.end({ mark, pids: message.pids }).then(() => attempt.resolve(result));
    }
  }
}
