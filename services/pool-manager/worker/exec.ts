import { isUtf8 } from "node:buffer";
import { type ChildProcess, spawn } from "node:child_process";
import { codeOf, messageOf } from "../../../lib/errors.ts";
import { type Encoded, jsonProblem } from "../../../lib/tasks/data.ts";
import { MAX_DATA_BYTES, tooLarge } from "../../../lib/tasks/limits.ts";
import { failure, type Job, type Result, type Runner, type Running, success } from "./runner.ts";

const STDERR_TAIL_BYTES = 8192;
/** How long a descendant that left the command's process group may hold its output open. */
const LINGER_MS = 1000;

/** Bytes in give bytes out. Otherwise stdout is JSON if it parses, else a string if it is text, else bytes. */
function resultOf(stdout: Buffer, payload: Encoded): Encoded {
  if (typeof payload !== "string" || !isUtf8(stdout)) return stdout;
  const text = stdout.toString();
  if (text === "") return "null";
  return jsonProblem(text) === undefined ? text.trim() : JSON.stringify(text.replace(/\r?\n$/, ""));
}

function killGroup({ pid }: ChildProcess): void {
  try {
    if (pid !== undefined) process.kill(-pid, "SIGKILL");
  } catch {
    // Nothing is left of it.
  }
}

/** Runs a command for each task, in a process group of its own, from stdin to stdout. */
export class ExecRunner implements Runner {
  readonly #argv: readonly string[];

  constructor(argv: readonly string[]) {
    this.#argv = argv;
  }

  start(job: Job): Running {
    const [program = "", ...args] = this.#argv;
    const cannotStart = (error: unknown): Result =>
      failure(
        `its command could not be started: ${codeOf(error) === "ENOENT" ? `${program} was not found` : messageOf(error)}`,
      );
    const env = {
      ...process.env,
      HEARTWOOD_TASK: job.name,
      HEARTWOOD_TASK_ID: job.taskId,
      HEARTWOOD_TASK_ATTEMPT: String(job.attempt),
    };
    let child: ChildProcess;
    try {
      child = spawn(program, args, { env, detached: true });
    } catch (error) {
      return { result: Promise.resolve(cannotStart(error)), abort: () => {} };
    }
    const abort = (): void => {
      if (child.exitCode === null && child.signalCode === null) killGroup(child);
    };

    const stdout: Buffer[] = [];
    let stdoutBytes = 0;
    let stderr = Buffer.alloc(0);
    child.stdout?.on("data", (chunk: Buffer) => {
      stdoutBytes += chunk.length;
      if (stdoutBytes > MAX_DATA_BYTES) abort();
      else stdout.push(chunk);
    });
    child.stderr?.on("data", (chunk: Buffer) => {
      stderr = Buffer.concat([stderr, chunk]).subarray(-STDERR_TAIL_BYTES);
      process.stderr.write(chunk);
    });
    // A command need not read its payload.
    child.stdin
      ?.on("error", () => {})
      .end(typeof job.payload === "string" ? `${job.payload}\n` : job.payload);

    let linger: NodeJS.Timeout | undefined;
    child.on("exit", () => {
      killGroup(child);
      linger = setTimeout(() => {
        // Timers run before reads, so what is already in the pipes gets one more turn.
        setImmediate(() => {
          for (const stream of child.stdio) stream?.destroy();
        });
      }, LINGER_MS);
    });
    const result = new Promise<Result>((resolve) => {
      child.on("error", (error) => resolve(cannotStart(error)));
      child.on("close", (code, signal) => {
        clearTimeout(linger);
        if (stdoutBytes > MAX_DATA_BYTES)
          return resolve(failure(tooLarge("its output so far", stdoutBytes), "", true));
        if (code === 0) return resolve(success(resultOf(Buffer.concat(stdout), job.payload)));
        const tail = stderr.toString().trimEnd();
        const lastLine = tail.slice(tail.lastIndexOf("\n") + 1);
        const end = signal ? `was killed by ${signal}` : `exited with code ${code}`;
        resolve(failure(`its command ${end}${lastLine && `: ${lastLine}`}`, tail));
      });
    });
    return { result, abort };
  }
}
