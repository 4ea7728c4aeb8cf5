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

/**
 * A rejection that a task leaves unhandled ends its process or thread when this turn of the event loop
 * does. Until then the task must count as running, or the next one would take the blame.
 */
function afterThisTurn(result: Result): Promise<Result> {
  return new Promise((resolve) => setImmediate(resolve, result));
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
    const context: TaskContext = {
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
      get signal() {
        return aborter().signal;
      },
      progress: (fraction, message = "") =>
        reporter.progress(Number(fraction), clip(String(message), MAX_PROGRESS_CHARACTERS)),
    };
    return this.#attempts.run(
      input.taskId,
      () =>
        this.#call(input, context).then(
          (result) => reported?.then(() => afterThisTurn(result)) ?? afterThisTurn(result),
        ),
      () => aborter().abort(),
    );
  }

  async #call({ name, payload }: TaskInput, context: TaskContext): Promise<Result> {
    const task = this.#tasks.get(name);
    if (!task) {
      return failure(
        `the module exports no function "${name}"; it has ${[...this.#tasks.keys()].join(", ")}`,
        "",
        true,
      );
    }
    let value: unknown;
    try {
      value = await task(decode(payload), context);
    } catch (error) {
      return failureFrom(error);
    }
    try {
      return success(encode(value));
    } catch (error) {
      return failure(`its result is neither JSON nor bytes: ${messageOf(error)}`, "", true);
    }
  }
}
