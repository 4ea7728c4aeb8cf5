import { randomUUID } from "node:crypto";
import { Worker } from "node:worker_threads";
import { messageOf } from "../../../../lib/errors.ts";
import { loadOperatingSystem } from "../../../../lib/os/load.ts";
import type { OperatingSystem } from "../../../../lib/os/os.ts";
import { Subprocesses } from "../../../../lib/os/subprocesses.ts";
import {
  failure,
  failureFrom,
  type Reporter,
  type Result,
  type Runner,
  type Running,
  type TaskInput,
} from "../runner.ts";
import { type FromThread, movable, type ThreadSetup, type ToThread } from "./protocol.ts";

const SHARED_BYTES = 1024 * 1024;

interface Assignment {
  readonly input: TaskInput;
  readonly reporter: Reporter;
  readonly resolve: (result: Result) => void;
}

interface Thread {
  readonly worker: Worker;
  state: "loading" | "ready" | "ending";
  assignment: Assignment | undefined;
  tasks: number;
  readonly mark: string;
  /** Its living children. Undefined until it has started one. */
  children?: readonly number[];
}

export interface ThreadOptions {
  /** The bundle that a thread runs. */
  readonly entry: string;
  readonly module: string;
  readonly pool: string;
  /** A thread could not load the module, or died before it had a task. */
  readonly onFailedStart: (error: unknown) => void;
}

/** Runs a module's tasks in worker threads, one task to a thread. It begins with one thread. */
export class Threads implements Runner {
  readonly threads = this;
  onChange = (): void => {};
  readonly #options: ThreadOptions;
  readonly #shared = new SharedArrayBuffer(SHARED_BYTES);
  readonly #all = new Set<Thread>();
  /** Leases that crossed with the news of a thread's end. */
  readonly #waiting: Assignment[] = [];
  readonly #subprocesses = new Subprocesses();
  #os: Promise<OperatingSystem> | undefined;
  #count = 1;
  #maxTasksEach = 0;

  constructor(options: ThreadOptions) {
    this.#options = options;
    this.#balance();
  }

  get ready(): number {
    return [...this.#all].filter(({ state }) => state === "ready").length;
  }

  plan(count: number, maxTasksEach: number): void {
    this.#count = Math.max(count, 1);
    this.#maxTasksEach = maxTasksEach;
    this.#balance();
  }

  start(input: TaskInput, reporter: Reporter): Running {
    let resolve: Assignment["resolve"] = () => {};
    const result = new Promise<Result>((settle) => {
      resolve = settle;
    });
    const assignment = { input, reporter, resolve };
    this.#waiting.push(assignment);
    this.#balance();
    return { result, abort: () => this.#abort(assignment) };
  }

  #abort(assignment: Assignment): void {
    const thread = [...this.#all].find((each) => each.assignment === assignment);
    if (thread) this.#end(thread);
    else if (this.#waiting.includes(assignment)) {
      this.#waiting.splice(this.#waiting.indexOf(assignment), 1);
      assignment.resolve(failure("it was aborted before it began"));
    }
    this.#balance();
  }

  /** Hands out what waits, then starts or ends threads to meet the plan. */
  #balance(): void {
    let alive = [...this.#all].filter(({ state }) => state !== "ending").length;
    for (const thread of this.#all) {
      if (thread.state !== "ready" || thread.assignment) continue;
      thread.assignment = this.#waiting.shift();
      if (thread.assignment) {
        const { data, transfer } = movable(thread.assignment.input.payload);
        thread.tasks += 1;
        const input = { ...thread.assignment.input, payload: data };
        thread.worker.postMessage({ kind: "task", input } satisfies ToThread, transfer);
      } else if (alive > this.#count) {
        this.#end(thread);
        alive -= 1;
      }
    }
    for (; alive < this.#count; alive++) this.#spawn();
  }

  #spawn(): void {
    const { entry, module, pool, onFailedStart } = this.#options;
    const mark = randomUUID();
    const worker = new Worker(entry, {
      workerData: { module, pool, shared: this.#shared, mark } satisfies ThreadSetup,
    });
    const thread: Thread = { worker, state: "loading", assignment: undefined, tasks: 0, mark };
    let thrown: { error: unknown } | undefined;
    this.#all.add(thread);
    worker.on("message", (message: FromThread) => this.#receive(thread, message));
    worker.on("error", (error) => {
      thrown = { error };
    });
    worker.on("exit", async (code) => {
      const exited = `its thread exited with code ${code}`;
      this.#all.delete(thread);
      if (thread.state !== "ending" && thread.tasks === 0) return onFailedStart(thrown?.error ?? exited);
      if (thrown && !thread.assignment) console.error(thrown.error);
      this.#balance();
      this.onChange();
      await this.#endChildren(thread);
      thread.assignment?.resolve(thrown ? failureFrom(thrown.error) : failure(exited));
    });
  }

  #receive(thread: Thread, message: FromThread): void {
    if (message.kind === "progress") thread.assignment?.reporter.progress(message.fraction, message.message);
    else if (message.kind === "children") thread.children = message.pids;
    else if (message.kind === "save") {
      const answer = (error?: string): void =>
        thread.worker.postMessage({ kind: "saved", number: message.number, error } satisfies ToThread);
      thread.assignment?.reporter.save(message.value).then(
        () => answer(),
        (error) => answer(messageOf(error)),
      );
    } else if (message.kind === "ready") {
      thread.state = "ready";
      this.#balance();
      this.onChange();
    } else if (message.kind === "ended") {
      thread.assignment?.resolve(message.result);
      thread.assignment = undefined;
      if (this.#maxTasksEach > 0 && thread.tasks >= this.#maxTasksEach) this.#end(thread);
      this.#balance();
    }
  }

  #end(thread: Thread): void {
    thread.state = "ending";
    void thread.worker.terminate();
    // A thread that waits in execSync cannot be terminated until its child has ended.
    if (thread.children) void this.#subprocesses.end({ mark: thread.mark, pids: [] });
    this.onChange();
  }

  /** For a thread that has ended. Nothing else would ever reap its children. */
  async #endChildren({ mark, children }: Thread): Promise<void> {
    if (!children) return;
    await this.#subprocesses.end({ mark, pids: children });
    if (children.length === 0) return;
    this.#os ??= loadOperatingSystem();
    const os = await this.#os;
    for (const pid of children) os.reap(pid);
  }
}
