import { fromJsonString } from "@bufbuild/protobuf";
import { ListProblemsResponseSchema, ProblemKind } from "../gen/heartwood/supervisor/v1/problems_pb.ts";
import { sleep } from "../lib/async/wait.ts";
import type { Heartwood } from "../sdk/connect.ts";
import { FLAPPING } from "../services/supervisor/problems/core/troubles.ts";
import type { Violation } from "./checks/evidence.ts";
import { type ActiveFault, type Answer, Audit, activeFaultsIn, falseAlarms } from "./checks/problems.ts";
import type { Observer } from "./observer.ts";
import type { Sandbox } from "./sandbox.ts";
import { APPROVAL_FILE, SUPERVISOR, WEB } from "./scenario.ts";

const CHECK_MS = 1000;

/** Runs `heartwood check` throughout, and has its answers judged. */
export class CheckPoller {
  answers = 0;
  /** How many answers have named each sort of fault. */
  readonly named = new Map<ActiveFault["what"], number>();
  /** Set if `check` ended by listing only that the supervisor was killed too often, which takes a quarter of an hour to pass. */
  supervisorFlaps = false;
  readonly #sandbox: Sandbox;
  readonly #api: Heartwood;
  readonly #observer: Observer;
  readonly #namedAtMs = new Map<string, number>();
  readonly #listedAtMs = new Map<ProblemKind, number>();
  /** When the last call began that had every service's answer. */
  #completeAtMs = 0;

  constructor(sandbox: Sandbox, api: Heartwood, observer: Observer) {
    this.#sandbox = sandbox;
    this.#api = api;
    this.#observer = observer;
  }

  async watch(signal: AbortSignal, report: (violations: Violation[]) => void): Promise<void> {
    const audit = new Audit();
    const scan = (): ActiveFault[] => {
      const alive = this.#observer.scan();
      return activeFaultsIn(this.#sandbox.ledger(), alive);
    };
    for (; !signal.aborted; await sleep(CHECK_MS, signal)) {
      const askedAtMs = Date.now();
      const before = scan();
      const answer = await this.#ask();
      if (!answer) continue;
      const { named, violations } = audit.judge(before, answer, scan());
      this.answers++;
      for (const { path } of named) this.#namedAtMs.set(path, askedAtMs);
      for (const what of new Set(named.map((wrong) => wrong.what)))
        this.named.set(what, (this.named.get(what) ?? 0) + 1);
      for (const { kind } of answer.problems) this.#listedAtMs.set(kind, askedAtMs);
      if (this.listedAtMs(ProblemKind.SERVICE_DOWN) < askedAtMs) this.#completeAtMs = askedAtMs;
      report([...violations, ...falseAlarms(answer, this.#sandbox.ledger())]);
    }
  }

  hasNamed(path: string, sinceMs: number): boolean {
    return (this.#namedAtMs.get(path) ?? 0) >= sinceMs;
  }

  /** When the last call began whose answer had a problem of this kind. */
  listedAtMs(kind: ProblemKind): number {
    return this.#listedAtMs.get(kind) ?? 0;
  }

  hasCleared(kind: ProblemKind, sinceMs: number): boolean {
    return this.#completeAtMs > Math.max(sinceMs, this.listedAtMs(kind));
  }

  /** What `check` still lists, when all else has converged. What it rightly calls flapping is restarted by hand, which ends that. */
  async unsettled(): Promise<string[]> {
    const answer = await this.#ask();
    if (!answer) return ["check gives no answer"];
    const { exitCode, problems } = answer;
    if (problems.length === 0)
      return exitCode === 0 ? [] : [`check lists nothing, and exits with ${exitCode}`];
    const flapping = problems.filter(
      ({ path, kind }) => kind === ProblemKind.FLAPPING && this.#hasFlapped(path),
    );
    if (problems.length === 1 && flapping[0]?.path === SUPERVISOR) {
      this.supervisorFlaps = true;
      return [];
    }
    for (const { path } of flapping) if (path !== SUPERVISOR) await this.#restart(path);
    if (problems.some(({ kind }) => kind === ProblemKind.SOCKET_LOST)) await this.#regainSocket();
    return problems.map(({ text }) => `all is mended, and check still says: ${text}`);
  }

  /** Undefined if it could not reach an instance, as in a blackout. That must not pass for success. */
  async #ask(): Promise<Answer | undefined> {
    const { exitCode, stdout } = await this.#sandbox.attempt("check", "--json");
    if (exitCode !== 0 && stdout === "") return undefined;
    return { exitCode, problems: fromJsonString(ListProblemsResponseSchema, stdout).problems };
  }

  /** Whether the ledger has enough failures of it since it was last restarted by hand. */
  #hasFlapped(path: string): boolean {
    const harms = this.#sandbox
      .ledger()
      .flatMap((entry) => (entry.kind === "harm" && entry.path === path ? entry : []));
    return harms.slice(harms.findLastIndex(({ how }) => how === "restart") + 1).length >= FLAPPING.failures;
  }

  async #restart(path: string): Promise<void> {
    if (!this.#noteRestart(path)) return;
    this.#sandbox.write(APPROVAL_FILE, "");
    await this.#api.supervisor.restartChild({ path });
  }

  /** After a blackout, some systems do not let the supervisor copy a socket from its child. */
  async #regainSocket(): Promise<void> {
    if (!this.#sandbox.ledger().some(({ kind }) => kind === "blackout") || !this.#noteRestart(WEB)) return;
    await this.#sandbox.heartwood("stop", WEB);
    await this.#sandbox.heartwood("start", WEB);
  }

  #noteRestart(path: string): boolean {
    const seen = this.#observer.scan().find((each) => each.path === path);
    if (seen) this.#sandbox.note({ kind: "harm", how: "restart", path, run: seen.run, atMs: Date.now() });
    return seen !== undefined;
  }
}
