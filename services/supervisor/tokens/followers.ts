import type { MessageInitShape } from "@bufbuild/protobuf";
import { timestampMs } from "@bufbuild/protobuf/wkt";
import type {
  FollowTokensRequest,
  FollowTokensResponseSchema,
} from "../../../gen/heartwood/supervisor/v1/tokens_pb.ts";
import type { Holders } from "../../../lib/access/authority.ts";
import { byToken } from "../../../lib/access/tokens.ts";
import { Notifier } from "../../../lib/async/notifier.ts";
import { SERVICE_NAMES, type ServiceName } from "../../../lib/instance/endpoints.ts";
import { duplex } from "../../../lib/rpc/handlers.ts";
import { readLosses } from "../../../lib/storage/losses.ts";
import type { TreeReader } from "../state/driver.ts";
import type { Journal } from "../state/journal.ts";
import type { Tokens } from "./tokens.ts";

export const FOLLOWERS = SERVICE_NAMES.filter((name) => name !== "supervisor");

/** It is below a client's default deadline. */
const CONFIRM_MS = 4000;
/** A stream that is further behind than this is sent the whole tree instead. */
const MAX_UNSENT_PATHS = 20_000;
const MAX_CHANGE_CHARACTERS = 2000;

type Response = MessageInitShape<typeof FollowTokensResponseSchema>;

interface FollowersDeps {
  readonly driver: TreeReader;
  readonly journal: Journal;
  readonly tokens: Tokens;
  readonly stateDir: string;
}

interface Stream {
  name?: ServiceName;
  /** The paths that have changed since its last message. Undefined if it needs them all. */
  unsent?: Set<string>;
  /** Whether one of those has ended a token. A new child's token is valid without news, so that can wait. */
  isUrgent: boolean;
}

/** Serves the other services' streams, which tell them of each change to the tokens. */
export class Followers {
  /** What each service last said that it has lost from its state folder. One that has not yet reported is missing. */
  readonly losses = new Map<ServiceName, readonly string[]>();
  readonly #stateDir: string;
  readonly #driver: TreeReader;
  readonly #journal: Journal;
  readonly #tokens: Tokens;
  readonly #streams = new Set<Stream>();
  readonly #firstRuns = new Map<string, number>();
  /** When each service last sent a request, by the steady clock. */
  readonly heardAtMs = new Map<ServiceName, number>();
  /** The last round that each service has answered. */
  readonly #answers = new Map<ServiceName, number>();
  readonly #answered = new Notifier();
  #round = 1;

  constructor({ driver, journal, tokens, stateDir }: FollowersDeps) {
    this.#stateDir = stateDir;
    this.#driver = driver;
    this.#journal = journal;
    this.#tokens = tokens;
    this.follow(driver.tree.nodes.keys());
  }

  get connected(): ServiceName[] {
    return FOLLOWERS.filter((name) => [...this.#streams].some((stream) => stream.name === name));
  }

  /** Takes in the paths that a step of the tree has changed. */
  follow(changed: Iterable<string>): void {
    for (const path of changed) {
      const node = this.#driver.tree.nodes.get(path);
      const firstRun = node?.spec.kind === "process" ? (node.firstRun ?? 0) : undefined;
      const before = this.#firstRuns.get(path);
      if (firstRun === before) continue;
      if (firstRun === undefined) this.#firstRuns.delete(path);
      else this.#firstRuns.set(path, firstRun);
      for (const stream of this.#streams) {
        if ((stream.unsent?.add(path).size ?? 0) > MAX_UNSENT_PATHS) stream.unsent = undefined;
        stream.isUrgent ||= before !== undefined;
      }
      if (before !== undefined) this.#tokens.changed.notifySoon();
    }
  }

  /** Waits until these services have the present rules and have reported their uses. Returns the services that have not. */
  async sync(awaited: readonly ServiceName[]): Promise<ServiceName[]> {
    const round = ++this.#round;
    const isBehind = (name: ServiceName): boolean => (this.#answers.get(name) ?? 0) < round;
    this.#tokens.changed.notify();
    const patience = this.#driver.clock.abortAfter(CONFIRM_MS);
    await this.#answered.until(() => !awaited.some(isBehind), patience.signal);
    patience.abort();
    return FOLLOWERS.filter(isBehind);
  }

  async *serve(requests: AsyncIterable<FollowTokensRequest>, signal: AbortSignal): AsyncGenerator<Response> {
    const stream: Stream = { isUrgent: true };
    let sent: { round: number; rules: object } | undefined;
    const take = (): Response | undefined => {
      const { rules } = this.#tokens;
      const hasNewRules = rules !== sent?.rules;
      if (!hasNewRules && !stream.isUrgent && sent?.round === this.#round) return undefined;
      sent = { round: this.#round, rules };
      const { revision, validIds, keptDigests } = rules;
      const holders = stream.isUrgent ? this.#takeHolders(stream) : undefined;
      return {
        round: this.#round,
        rules: hasNewRules
          ? { revision: BigInt(revision), validIds: validIds.map(BigInt), keptDigests: [...keptDigests] }
          : undefined,
        holders: holders && { ...holders, removed: [...holders.removed] },
      };
    };
    this.#streams.add(stream);
    try {
      yield* duplex(
        requests,
        signal,
        (request) => this.#onRequest(stream, request),
        (both) => this.#tokens.changed.stream(take, both),
      );
    } finally {
      this.#streams.delete(stream);
    }
  }

  #takeHolders(stream: Stream): Holders {
    const complete = stream.unsent === undefined;
    const paths = [...(stream.unsent ?? this.#firstRuns.keys())];
    stream.unsent = new Set();
    stream.isUrgent = false;
    const present = paths.filter((path) => this.#firstRuns.has(path));
    return {
      complete,
      firstRuns: Object.fromEntries(present.map((path) => [path, this.#firstRuns.get(path) ?? 0])),
      removed: paths.filter((path) => !this.#firstRuns.has(path)),
      nextRun: this.#driver.tree.nextRun,
    };
  }

  #onRequest(stream: Stream, { service, round, uses, changes, losses }: FollowTokensRequest): void {
    stream.name = FOLLOWERS.find((name) => name === service);
    if (stream.name === undefined) return;
    this.heardAtMs.set(stream.name, this.#driver.clock.nowMs());
    this.#tokens.noteUses(new Map(uses.map(({ id, time }) => [Number(id), time ? timestampMs(time) : 0])));
    for (const { token, path, text } of changes) {
      const message = (text + byToken(token)).slice(0, MAX_CHANGE_CHARACTERS);
      this.#journal.record({ kind: "notice", path, run: 0, message, token });
    }
    // A service may share the supervisor's folder, whose losses are reported already.
    const known = losses.length > 0 ? readLosses(this.#stateDir) : [];
    this.losses.set(
      stream.name,
      losses.filter((text) => !known.includes(text)),
    );
    const answer = Math.min(round, this.#round);
    this.#answers.set(stream.name, Math.max(this.#answers.get(stream.name) ?? 0, answer));
    this.#answered.notify();
  }
}
