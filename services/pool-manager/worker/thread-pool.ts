import { failure, type Reporter, type Result, type Runner, type Running, type TaskInput } from "./runner.ts";

/** One thread of a `thread` pool. It is given one task at a time. */
export interface Thread {
  run(input: TaskInput, reporter: Reporter): void;
  /** With `isAborted`, it is in the middle of a task. */
  end(isAborted: boolean): void;
  /** For a thread that should end in order before the worker exits. */
  close?(): Promise<void>;
}

export interface ThreadEvents {
  /** It has loaded the module. */
  ready(): void;
  finished(result: Result): void;
  /** `idleError` is logged if it held no task. `cleanUp` resolves to the result of the task that it did hold. */
  died(death: { startError: unknown; idleError: unknown; cleanUp(): Promise<Result> }): void;
}

interface Assignment {
  readonly input: TaskInput;
  readonly reporter: Reporter;
  readonly resolve: (result: Result) => void;
}

interface Member {
  readonly thread: Thread;
  state: "loading" | "ready" | "ending";
  assignment?: Assignment;
  tasks: number;
}

/** Keeps as many threads as the pool-manager plans, and hands each task to a free one. It begins with one. */
export class ThreadPool implements Runner {
  readonly threads = this;
  onChange = (): void => {};
  readonly #spawn: (events: ThreadEvents) => Thread;
  readonly #onFailedStart: (error: unknown) => void;
  readonly #members = new Set<Member>();
  /** Leases that crossed with the news of a thread's end. */
  readonly #waiting: Assignment[] = [];
  #plan = { count: 1, maxTasksEach: 0 };
  #isClosed = false;

  /** `onFailedStart` is called when a thread could not load the module, or died before it had a task. */
  constructor(spawn: (events: ThreadEvents) => Thread, onFailedStart: (error: unknown) => void) {
    this.#spawn = spawn;
    this.#onFailedStart = onFailedStart;
    this.#balance();
  }

  get ready(): number {
    return [...this.#members].filter(({ state }) => state === "ready").length;
  }

  plan(count: number, maxTasksEach: number): void {
    this.#plan = { count: Math.max(count, 1), maxTasksEach };
    this.#balance();
  }

  start(input: TaskInput, reporter: Reporter): Running {
    const result = new Promise<Result>((resolve) => this.#waiting.push({ input, reporter, resolve }));
    this.#balance();
    return { result, abort: () => this.#abort(input) };
  }

  async close(): Promise<void> {
    this.#isClosed = true;
    for (const member of this.#members) member.state = "ending";
    this.onChange();
    await Promise.all([...this.#members].map(({ thread }) => thread.close?.()));
  }

  #abort(input: TaskInput): void {
    const member = [...this.#members].find(({ assignment }) => assignment?.input === input);
    const index = this.#waiting.findIndex((assignment) => assignment.input === input);
    if (member) this.#end(member, true);
    else if (index >= 0)
      this.#waiting.splice(index, 1)[0]?.resolve(failure("it was aborted before it began"));
    this.#balance();
  }

  /** Hands out what waits, then starts or ends threads to meet the plan. */
  #balance(): void {
    if (this.#isClosed) return;
    let surplus = [...this.#members].filter(({ state }) => state !== "ending").length - this.#plan.count;
    for (const member of this.#members) {
      if (member.state !== "ready" || member.assignment) continue;
      member.assignment = this.#waiting.shift();
      if (member.assignment) {
        member.tasks += 1;
        member.thread.run(member.assignment.input, member.assignment.reporter);
      } else if (surplus > 0) {
        this.#end(member);
        surplus -= 1;
      }
    }
    for (; surplus < 0; surplus++) this.#add();
  }

  #add(): void {
    const thread = this.#spawn({
      ready: () => {
        if (member.state !== "loading") return;
        member.state = "ready";
        this.#balance();
        this.onChange();
      },
      finished: (result) => {
        member.assignment?.resolve(result);
        member.assignment = undefined;
        const { maxTasksEach } = this.#plan;
        if (maxTasksEach > 0 && member.tasks >= maxTasksEach) this.#end(member);
        this.#balance();
      },
      died: ({ startError, idleError, cleanUp }) => {
        this.#members.delete(member);
        if (member.state !== "ending" && member.tasks === 0) return this.#onFailedStart(startError);
        if (idleError !== undefined && !member.assignment) console.error(idleError);
        this.#balance();
        this.onChange();
        void cleanUp().then((result) => member.assignment?.resolve(result));
      },
    });
    const member: Member = { thread, state: "loading", tasks: 0 };
    this.#members.add(member);
  }

  #end(member: Member, isAborted = false): void {
    member.state = "ending";
    member.thread.end(isAborted);
    this.onChange();
  }
}
