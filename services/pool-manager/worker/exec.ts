import { isUtf8 } from "node:buffer";
import { randomUUID } from "node:crypto";
import type { Environment } from "../../../lib/config/environment.ts";
import { messageOf } from "../../../lib/errors.ts";
import { describeExit } from "../../../lib/os/exit.ts";
import { type Exit, type OperatingSystem, SpawnError } from "../../../lib/os/os.ts";
import { MARK_VARIABLE, Subprocesses } from "../../../lib/os/subprocesses.ts";
import { type Encoded, jsonProblem } from "../../../lib/tasks/data.ts";
import { MAX_DATA_BYTES, tooLarge } from "../../../lib/tasks/limits.ts";
import { ExecFiles, removeAbandonedFolders } from "./exec-files.ts";
import { type Piped, spawnPiped } from "./piped.ts";
import {
  failure,
  type Reporter,
  type Result,
  type Runner,
  type Running,
  success,
  type TaskInput,
} from "./runner.ts";
import { TaskOutput } from "./task-output.ts";

/** EX_DATAERR and EX_TEMPFAIL, from sysexits.h. */
const EXIT_CODES = { permanent: 65, tryLater: 75 } as const;
const STDERR_TAIL_BYTES = 8192;

/** Bytes in give bytes out. Otherwise stdout is JSON if it parses, else a string if it is text, else bytes. */
function resultOf(stdout: Buffer, payload: Encoded): Encoded {
  if (typeof payload !== "string" || !isUtf8(stdout)) return stdout;
  const text = stdout.toString();
  if (text === "") return "null";
  return jsonProblem(text) === undefined ? text.trim() : JSON.stringify(text.replace(/\r?\n$/, ""));
}

/** Runs a command for each task, in a process group of its own, from stdin to stdout. */
export class ExecRunner implements Runner {
  readonly #argv: readonly string[];
  readonly #os: OperatingSystem;
  readonly #subprocesses = new Subprocesses();
  readonly #output = new TaskOutput();
  #hasWarned = false;

  constructor(argv: readonly string[], os: OperatingSystem) {
    this.#os = os;
    this.#argv = argv;
    removeAbandonedFolders();
  }

  start(input: TaskInput, reporter: Reporter): Running {
    const log = (chunk: Uint8Array): void => void process.stderr.write(this.#output.tag(input.taskId, chunk));
    const cannotStart = (error: unknown): Result => {
      // The program is not named, since a variable's value may have been filled into it.
      const subject =
        error instanceof SpawnError ? `its ${error.part === "cwd" ? "folder" : "program"} ` : "";
      return failure(`its command could not be started: ${subject}${messageOf(error)}`);
    };
    const mark = randomUUID();
    const env = {
      ...(process.env as Environment),
      [MARK_VARIABLE]: mark,
      HEARTWOOD_TASK: input.name,
      HEARTWOOD_TASK_ID: input.taskId,
      HEARTWOOD_TASK_ATTEMPT: String(input.attempt),
      HEARTWOOD_TASK_GROUP: input.group ?? "",
    };
    let files: ExecFiles | undefined;
    let piped: Piped;
    try {
      files = this.#filesFor(input, reporter, (message) => log(Buffer.from(`heartwood: ${message}\n`)));
      piped = spawnPiped(this.#os, this.#argv, Object.assign(env, files?.variables));
    } catch (error) {
      files?.close();
      return { result: Promise.resolve(cannotStart(error)), abort: () => {} };
    }
    const { group, streams } = piped;
    const [stdin, output, errors] = streams;
    const abort = (): void => group.kill();

    const stdout: Buffer[] = [];
    let stdoutBytes = 0;
    let stderr = Buffer.alloc(0);
    output.on("data", (chunk: Buffer) => {
      stdoutBytes += chunk.length;
      if (stdoutBytes > MAX_DATA_BYTES) abort();
      else stdout.push(chunk);
    });
    errors.on("data", (chunk: Buffer) => {
      stderr = Buffer.concat([stderr, chunk]).subarray(-STDERR_TAIL_BYTES);
      log(chunk);
    });
    // Ending a pipe does not close it, and only a close tells the command that its payload is complete.
    stdin.write(typeof input.payload === "string" ? `${input.payload}\n` : input.payload, () =>
      stdin.destroy(),
    );

    const finish = async (exit: Exit): Promise<Result> => {
      await this.#subprocesses.end({ mark, pids: [] });
      await piped.drain();
      const afterMs = files?.close() ?? 0;
      if (stdoutBytes > MAX_DATA_BYTES) return failure(tooLarge("its output so far", stdoutBytes), "", true);
      if (exit.kind === "code" && exit.code === 0)
        return success(resultOf(Buffer.concat(stdout), input.payload));
      const tail = stderr.toString().trimEnd();
      // A line of punctuation alone, such as a caret under an error, says nothing by itself.
      const lastLine =
        tail
          .split("\n")
          .findLast((line) => /[\p{L}\p{N}]/u.test(line))
          ?.trim() ?? "";
      const code = exit.kind === "code" ? exit.code : undefined;
      const later = code === EXIT_CODES.tryLater ? { afterMs, rateLimited: false } : undefined;
      const message = `its command ${describeExit(exit)}${lastLine && `: ${lastLine}`}`;
      return failure(message, tail, code === EXIT_CODES.permanent, later);
    };
    const result = group.ended.then(finish, cannotStart).finally(() => {
      piped.close();
      files?.close();
    });
    return { result, abort };
  }

  /** With no temporary folder to write to, a command still runs, unless it would lose its checkpoint by that. */
  #filesFor(
    { saved }: TaskInput,
    reporter: Reporter,
    warn: (message: string) => void,
  ): ExecFiles | undefined {
    try {
      return new ExecFiles(saved, reporter, warn);
    } catch (error) {
      if (saved !== undefined) throw error;
      if (!this.#hasWarned) warn(`commands cannot save checkpoints or report progress: ${messageOf(error)}`);
      this.#hasWarned = true;
      return undefined;
    }
  }
}
