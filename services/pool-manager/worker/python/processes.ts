import { failure, type Reporter, type Result, type Runner, type Running, type TaskInput } from "../runner.ts";
import { type PythonOptions, PythonProcess, startFailure } from "./process.ts";

interface Assignment {
  readonly input: TaskInput;
  readonly reporter: Reporter;
  readonly resolve: (result: Result) => void;
}

interface Member {
  readonly python: PythonProcess;
  state: "importing" | "ready" | "ending";
  assignment: Assignment | undefined;
  tasksHad: number;
}

/**
 * Serves a `thread` pool. Python's threads can neither be ended from outside nor compute side by side, so each of the
 * pool's threads is a process. It begins with one.
 */
export class PythonProcesses implements Runner {
  readonly threads = this;
  onChange = (): void => {};
  readonly #options: PythonOptions;
  readonly #onFailedStart: (why: string) => void;
  readonly #members = new Set<Member>();
  /** Leases that crossed with the news of a process's end. */
  #unassigned: Assignment[] = [];
  #plan = { count: 1, maxTasksEach: 0 };
  #isClosed = false;

  constructor(options: PythonOptions, onFailedStart: (why: string) => void) {
    this.#options = options;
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
    const result = new Promise<Result>((resolve) => this.#unassigned.push({ input, reporter, resolve }));
    this.#balance();
    return { result, abort: () => this.#abort(input) };
  }

  async close(): Promise<void> {
    this.#isClosed = true;
    await Promise.all([...this.#members].map((member) => this.#retire(member)));
  }

  #abort(input: TaskInput): void {
    const member = [...this.#members].find(({ assignment }) => assignment?.input === input);
    member?.python.kill();
    if (member) void this.#retire(member);
    this.#unassigned
      .find((assignment) => assignment.input === input)
      ?.resolve(failure("it was aborted before it began"));
    this.#unassigned = this.#unassigned.filter((assignment) => assignment.input !== input);
    this.#balance();
  }

  /** Hands out what waits, then starts or ends processes to meet the plan. */
  #balance(): void {
    if (this.#isClosed) return;
    const staying = [...this.#members].filter(({ state }) => state !== "ending");
    let surplus = staying.length - this.#plan.count;
    for (const member of staying.filter(({ state, assignment }) => state === "ready" && !assignment)) {
      const assignment = this.#unassigned.shift();
      if (assignment) void this.#assign(member, assignment);
      else if (surplus > 0) {
        surplus -= 1;
        void this.#retire(member);
      }
    }
    for (; surplus < 0; surplus++) void this.#add();
  }

  async #assign(member: Member, assignment: Assignment): Promise<void> {
    member.assignment = assignment;
    member.tasksHad += 1;
    assignment.resolve(await member.python.start(assignment.input, assignment.reporter).result);
    member.assignment = undefined;
    const { maxTasksEach } = this.#plan;
    if (maxTasksEach > 0 && member.tasksHad >= maxTasksEach) void this.#retire(member);
    this.#balance();
  }

  #retire(member: Member): Promise<void> {
    member.state = "ending";
    this.onChange();
    return member.python.close();
  }

  /** Follows one process from its start to its end. */
  async #add(): Promise<void> {
    const python = new PythonProcess(this.#options);
    const member: Member = { python, state: "importing", assignment: undefined, tasksHad: 0 };
    this.#members.add(member);
    if ((await python.ready) && member.state === "importing") {
      member.state = "ready";
      this.#balance();
      this.onChange();
    }
    const death = await python.ended;
    this.#members.delete(member);
    if (member.state !== "ending" && member.tasksHad === 0) return this.#onFailedStart(startFailure(death));
    if (member.state !== "ending" && !member.assignment)
      console.error(`While it had no task, ${death.message}`);
    member.assignment?.resolve(failure(death.message, death.stderr));
    this.#balance();
    this.onChange();
  }
}
