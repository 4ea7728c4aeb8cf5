import { isUtf8 } from "node:buffer";
import { type ChildProcess, spawn } from "node:child_process";
import { closeSync } from "node:fs";
import { Socket } from "node:net";
import { codeOf, messageOf } from "../../../lib/errors.ts";
import type { OperatingSystem } from "../../../lib/os/os.ts";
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

interface Piped {
  readonly child: ChildProcess;
  readonly streams: readonly [stdin: Socket, stdout: Socket, stderr: Socket];
}

function spawnPiped(
  os: OperatingSystem,
  [program = "", ...args]: readonly string[],
  env: NodeJS.ProcessEnv,
): Piped {
  const theirs: number[] = [];
  const ours: Socket[] = [];
  const open = (readable: boolean): Socket => {
    const { reader, writer } = os.pipe();
    theirs.push(readable ? writer : reader);
    // A command need not read its payload, so a broken pipe is no error.
    const socket = new Socket({ fd: readable ? reader : writer, readable, writable: !readable }).on(
      "error",
      () => {},
    );
    ours.push(socket);
    return socket;
  };
  try {
    const streams = [open(false), open(true), open(true)] as const;
    return { child: spawn(program, args, { env, detached: true, stdio: theirs }), streams };
  } catch (error) {
    for (const socket of ours) socket.destroy();
    throw error;
  } finally {
    for (const fd of theirs) closeSync(fd);
  }
}

/** Runs a command for each task, in a process group of its own, from stdin to stdout. */
export class ExecRunner implements Runner {
  readonly #argv: readonly string[];
  readonly #os: OperatingSystem;

  constructor(argv: readonly string[], os: OperatingSystem) {
    this.#os = os;
    this.#argv = argv;
  }

  start(job: Job): Running {
    const [program] = this.#argv;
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
    let piped: Piped;
    try {
      piped = spawnPiped(this.#os, this.#argv, env);
    } catch (error) {
      return { result: Promise.resolve(cannotStart(error)), abort: () => {} };
    }
    const { child, streams } = piped;
    const [input, output, errors] = streams;
    const abort = (): void => {
      if (child.exitCode === null && child.signalCode === null) killGroup(child);
    };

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
      process.stderr.write(chunk);
    });
    // Ending a pipe does not close it, and only a close tells the command that its payload is complete.
    input.write(typeof job.payload === "string" ? `${job.payload}\n` : job.payload, () => input.destroy());
    const outputsClosed = Promise.all(
      [output, errors].map((stream) => new Promise((resolve) => stream.on("close", resolve))),
    );

    let linger: NodeJS.Timeout | undefined;
    child.on("exit", () => {
      killGroup(child);
      linger = setTimeout(() => {
        // Timers run before reads, so what is already in the pipes gets one more turn.
        setImmediate(() => {
          for (const stream of streams) stream.destroy();
        });
      }, LINGER_MS);
    });
    const result = new Promise<Result>((resolve) => {
      child.on("error", (error) => resolve(cannotStart(error)));
      child.on("exit", async (code, signal) => {
        await outputsClosed;
        clearTimeout(linger);
        input.destroy();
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
