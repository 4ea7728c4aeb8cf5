import { messageOf } from "../../../lib/errors.ts";
import { importFile } from "../../../lib/instance/import-file.ts";
import { spendReportOf } from "../../../lib/spend/report.ts";
import type { TaskContext, TaskFunction } from "../../../lib/tasks/context.ts";
import { decode, encode } from "../../../lib/tasks/data.ts";
import { clip, MAX_PROGRESS_CHARACTERS } from "../../../lib/tasks/limits.ts";
import type { Attempts } from "./attempts.ts";
import {
  failure,
  failureFrom,
  type Reporter,
  type Result,
  type Runner,
  type Running,
  success,
  type TaskInput,
} from "./runner.ts";
import { sendForTask } from "./spend.ts";

function functionsOf(exports: unknown): [string, TaskFunction][] {
  return Object.entries(Object(exports) as Record<string, unknown>)
    .filter((entry): entry is [string, TaskFunction] => typeof entry[1] === "function")
    .map(([name, task]) => [name, task.bind(exports)]);
}

const ABORTER = Symbol("aborter");

/**
 * All contexts share this getter. V8 keeps an object's own getter in its old heap, and with it all that the getter
 * refers to, so one for each task would make the worker's collections slow.
 */
const SIGNAL = {
  enumerable: true,
  configurable: true,
  get(this: { [ABORTER]: () => AbortController }): AbortSignal {
    return this[ABORTER]().signal;
  },
};

function resultOf(value: unknown): Result {
  try {
    return success(encode(value));
  } catch (error) {
    return failure(`its result is neither JSON nor bytes: ${messageOf(error)}`, "", true);
  }
}

function save(reporter: Reporter, value: unknown): Promise<void> {
  const saving = (async () => {
    const encoded = encode(value);
    // The task may go on to change its bytes before they are sent.
    await reporter.save(typeof encoded === "string" ? encoded : encoded.slice());
  })();
  // A cancelled task that did not await its save must not end the process that it shares.
  saving.catch(() => {});
  return saving;
}

/** Runs a JavaScript module's exported functions in this thread. */
export class TaskModule implements Runner {
  readonly #tasks: ReadonlyMap<string, TaskFunction>;
  readonly #pool: string;
  readonly #attempts: Attempts;
  readonly #shared: SharedArrayBuffer | undefined;

  private constructor(
    tasks: ReadonlyMap<string, TaskFunction>,
    pool: string,
    attempts: Attempts,
    shared?: SharedArrayBuffer,
  ) {
    this.#tasks = tasks;
    this.#pool = pool;
    this.#attempts = attempts;
    this.#shared = shared;
  }

  static async load(
    file: string,
    pool: string,
    attempts: Attempts,
    shared?: SharedArrayBuffer,
  ): Promise<TaskModule> {
    const namespace = (await importFile(file)) as { default?: unknown };
    // Node.js finds only some of a CommonJS module's names, but its default export has them all.
    const tasks = new Map([...functionsOf(namespace.default), ...functionsOf(namespace)]);
    if (tasks.size === 0) throw new Error(`${file} exports no function, so it has no task to run`);
    return new TaskModule(tasks, pool, attempts, shared);
  }

  start(input: TaskInput, reporter: Reporter): Running {
    // Most tasks never look at their signal, and making one costs more than a small task does.
    let controller: AbortController | undefined;
    const aborter = (): AbortController => {
      controller ??= new AbortController();
      return controller;
    };
    let reported: Promise<unknown> | undefined;
    const fields: Omit<TaskContext, "signal"> & { [ABORTER]: typeof aborter } = {
      id: input.taskId,
      name: input.name,
      pool: this.#pool,
      group: input.group,
      attempt: input.attempt,
      saved: input.saved === undefined ? undefined : decode(input.saved),
      save: (value) => save(reporter, value),
      spend(meter, amount, options) {
        const sending = sendForTask(spendReportOf(meter, amount, options));
        reported = Promise.allSettled([reported, sending]).then(() => {});
        return sending;
      },
      shared: this.#shared,
      [ABORTER]: aborter,
      progress: (fraction, message = "") =>
        reporter.progress(Number(fraction), clip(String(message), MAX_PROGRESS_CHARACTERS)),
    };
    const context = Object.defineProperty(fields, "signal", SIGNAL) as typeof fields & TaskContext;
    const work = (finish: (result: Result) => void): void =>
      void this.#call(input, context, (result) => {
        // A rejection that a task leaves unhandled ends its process or thread when this turn of the event loop
        // does. Until then the task must count as running, or the next one would take the blame.
        if (reported) void reported.then(() => setImmediate(finish, result));
        else setImmediate(finish, result);
      });
    return this.#attempts.run(input.taskId, work, () => aborter().abort());
  }

  async #call(
    { name, payload }: TaskInput,
    context: TaskContext,
    done: (result: Result) => void,
  ): Promise<void> {
    const task = this.#tasks.get(name);
    if (!task) {
      const names = [...this.#tasks.keys()].join(", ");
      return done(failure(`the module exports no function "${name}"; it has ${names}`, "", true));
    }
    try {
      done(resultOf(await task(decode(payload), context)));
    } catch (error) {
      done(failureFrom(error));
    }
  }
}
