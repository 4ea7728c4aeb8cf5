// Keeps a service's authority told of which tokens are valid, and the supervisor of what they were used for. The
// same stream tells the supervisor of the files that a service has lost, if it runs apart.
import { timestampFromMs } from "@bufbuild/protobuf/wkt";
import { SupervisorService } from "../../gen/heartwood/supervisor/v1/supervisor_pb.ts";
import { signToken } from "../access/tokens.ts";
import { Notifier } from "../async/notifier.ts";
import { everyTick } from "../async/ticks.ts";
import { childController, sleep } from "../async/wait.ts";
import { RpcError } from "../rpc/errors.ts";
import { readLosses } from "../storage/losses.ts";
import type { Service } from "./service.ts";
import type { TokenSource } from "./token-sources.ts";

/** How long a service that starts waits for the supervisor, before it goes by what it had stored. */
const FIRST_ANSWER_MS = 1000;
const LOSSES_POLL_MS = 1000;
/** How often a service under a supervisor sends a request with no news, which saves the supervisor a probe. */
const SIGN_OF_LIFE_MS = 10_000;

export class TokenStream {
  readonly #service: Service;
  readonly #source: TokenSource;
  readonly #changed = new Notifier();
  readonly #firstAttempt = new AbortController();
  #isReportDue = false;
  #losses: string[] = [];

  constructor(service: Service, source: TokenSource) {
    this.#service = service;
    this.#source = source;
  }

  /** Resolves once the supervisor has answered, or has been found to be away. */
  start(): Promise<void> {
    const service = this.#service;
    const report = (): void => this.#report();
    void service.authority.watchUses(report, service.signal);
    void (async () => {
      while (!service.signal.aborted) await service.audit.recorded.wait(service.signal).then(report);
    })();
    service.keepOpen("tokens", (signal) => this.#session(signal).finally(() => this.#firstAttempt.abort()));
    return sleep(FIRST_ANSWER_MS, this.#firstAttempt.signal);
  }

  /** For a service that runs apart, whose state folder the supervisor may not see. It runs until the service closes. */
  async reportLosses(): Promise<void> {
    const { folder, name, signal } = this.#service;
    for (; !signal.aborted; await sleep(LOSSES_POLL_MS, signal)) {
      const losses = readLosses(folder.path, name);
      if (losses.join() === this.#losses.join()) continue;
      this.#losses = losses;
      this.#report();
    }
  }

  #report(): void {
    this.#isReportDue = true;
    this.#changed.notify();
  }

  /** A new secret is never sent, since whoever has the old one could ask for it. It is read from the disk. */
  async #session(signal: AbortSignal): Promise<void> {
    const { authority } = this.#service;
    authority.catchUp();
    const { secret } = authority;
    if (await this.#follow(secret, signal)) return;
    const other = this.#source.readSecret();
    if (other !== undefined && other !== secret && (await this.#follow(other, signal))) return;
    if (authority.secret !== secret) return;
    authority.outdate();
    this.#source.remember();
    throw new Error("the supervisor has another secret, so only children's tokens are accepted");
  }

  /** Resolves to false if the supervisor does not have this secret. */
  async #follow(secret: string, session: AbortSignal): Promise<boolean> {
    const { authority, audit, name } = this.#service;
    const over = childController(session);
    const { signal } = over;
    let round: number | undefined;
    let answered: number | undefined;
    let isSignDue = false;
    let hasNews = true;
    // The collector shows that it works by its sweeps.
    if (!this.#service.endpoints.peers && name !== "heartbeat-collector" && !signal.aborted) {
      const stopTicking = everyTick(SIGN_OF_LIFE_MS, () => {
        isSignDue = true;
        this.#changed.notify();
      });
      signal.addEventListener("abort", stopTicking);
    }
    const requests = this.#changed.stream(() => {
      hasNews = round !== answered || this.#isReportDue;
      if (round === undefined || !(hasNews || isSignDue)) return undefined;
      isSignDue = false;
      answered = round;
      const uses = [...authority.takeUses()].map(([id, ms]) => ({
        id: BigInt(id),
        time: timestampFromMs(ms),
      }));
      this.#isReportDue = false;
      return { service: name, round, uses, changes: audit.take(), losses: this.#losses };
    }, signal);
    const supervisor = this.#service.peer("supervisor").client(SupervisorService);
    const token = signToken(secret, { scope: "admin" });
    try {
      for await (const response of supervisor.followTokens(requests, {
        signal,
        token,
        expectsAnswer: () => hasNews,
      })) {
        if (response.rules) {
          const { revision, validIds, keptDigests } = response.rules;
          const rules = { revision: Number(revision), validIds: validIds.map(Number), keptDigests };
          // `catchUp` may have read newer rules while these were on their way.
          if (round === undefined || rules.revision >= authority.revision) {
            authority.update(secret, rules);
            this.#source.remember(rules);
          }
        }
        if (response.holders) authority.updateHolders(response.holders);
        round = response.round;
        this.#changed.notify();
        this.#firstAttempt.abort();
      }
      return true;
    } catch (error) {
      if (error instanceof RpcError && error.reason === "BAD_TOKEN") return round !== undefined;
      throw error;
    } finally {
      over.abort();
    }
  }
}
