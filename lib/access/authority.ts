// Decides, within one service, whether a token is accepted. It answers from memory, and calls nobody.
import { Notifier } from "../async/notifier.ts";
import { sleep } from "../async/wait.ts";
import { RpcError, Status } from "../rpc/errors.ts";
import {
  bearerToken,
  type Caller,
  claimsOf,
  type Scope,
  signToken,
  termsOf,
  tokenDigest,
  verifyToken,
} from "./tokens.ts";

/** Uses are reported at most this often, unless the supervisor asks. */
const USE_REPORT_MS = 10_000;
/** The longest wait for a stream's token to expire. A longer timer could be wrong, since the wall clock can step. */
const EXPIRY_CHECK_MS = 5000;

export const TOKEN_REFUSALS = [
  "BAD_TOKEN",
  "EXPIRED_TOKEN",
  "REVOKED_TOKEN",
  "UNKNOWN_TOKEN",
  "REMOVED_CHILD",
] as const;

/** It lists what is valid, and not what is revoked, so that losing it brings no token back. */
export interface TokenRules {
  /** A token with a higher id is newer than these rules. */
  readonly revision: number;
  readonly validIds: readonly number[];
  /** The children's tokens and ping URLs that stay valid from an earlier secret. */
  readonly keptDigests: readonly string[];
}

/** News of the tree's processes. It says nothing of `nextRun` and later runs. */
export interface Holders {
  readonly complete: boolean;
  readonly firstRuns: Readonly<Record<string, number>>;
  readonly removed: readonly string[];
  readonly nextRun: number;
}

interface Stream {
  readonly token: string;
  readonly caller: Caller;
  readonly end: (refusal: RpcError) => void;
}

function refusal(reason: (typeof TOKEN_REFUSALS)[number], message: string): RpcError {
  return new RpcError(
    reason === "UNKNOWN_TOKEN" ? Status.UNAVAILABLE : Status.UNAUTHENTICATED,
    reason,
    message,
  );
}

export class Authority {
  /** Called before a token is refused. It may call `update`, if there is news that has yet to arrive. */
  catchUp: () => void = () => {};
  /** Called with the paths of the processes that have left the tree. */
  onRemoved: (paths: readonly string[]) => void = () => {};
  /** Notifies after each `update`. */
  readonly updated = new Notifier();
  /** How many tokens were refused, by reason. */
  readonly refusals = new Map<string, number>();
  #secret: string;
  #isOutdated = false;
  #revision = 0;
  #validIds: ReadonlySet<number> = new Set();
  #keptDigests: ReadonlySet<string> = new Set();
  readonly #firstRuns = new Map<string, number>();
  /** Ping tokens whose signature has been checked, since each comes again and again. */
  readonly #verified = new Map<string, Caller>();
  #nextRun = 0;
  readonly #streams = new Set<Stream>();
  /** By id, the uses that have yet to be reported. */
  #uses = new Map<number, number>();
  readonly #used = new Notifier();

  constructor(secret: string) {
    this.#secret = secret;
  }

  get secret(): string {
    return this.#secret;
  }

  get revision(): number {
    return this.#revision;
  }

  /** What this service calls the others with. */
  get adminToken(): string {
    return signToken(this.#secret, { scope: "admin" });
  }

  /** The secret and its rules change together, so that no running child is refused between the two. */
  update(secret: string, { revision, validIds, keptDigests }: TokenRules): void {
    const kept = new Set(keptDigests);
    const hasLostKeys = secret !== this.#secret || [...this.#keptDigests].some((digest) => !kept.has(digest));
    this.#secret = secret;
    this.#isOutdated = false;
    this.#revision = revision;
    this.#validIds = new Set(validIds);
    this.#keptDigests = kept;
    this.#verified.clear();
    this.#checkStreams(hasLostKeys);
    this.updated.notify();
  }

  /** The supervisor has another secret. Until the next `update`, only children are served. */
  outdate(): void {
    if (this.#isOutdated) return;
    this.#isOutdated = true;
    this.#checkStreams(false);
  }

  updateHolders({ complete, firstRuns, removed, nextRun }: Holders): void {
    const gone = complete
      ? [...this.#firstRuns.keys()].filter((path) => !Object.hasOwn(firstRuns, path))
      : removed;
    for (const path of gone) this.#firstRuns.delete(path);
    for (const [path, run] of Object.entries(firstRuns)) this.#firstRuns.set(path, run);
    this.#nextRun = nextRun;
    this.#checkStreams(false);
    this.onRemoved(gone);
  }

  /** Whether this instance made the token, even if it has since expired or been revoked. */
  recognises(token: string | undefined): boolean {
    if (token === undefined) return false;
    if (this.#verify(token)) return true;
    this.catchUp();
    return this.#verify(token) !== undefined;
  }

  /** The token's holder, or why it is refused. */
  identify(token: string): Caller | RpcError {
    let result = this.#judge(token);
    if (result instanceof RpcError) {
      this.catchUp();
      result = this.#judge(token);
    }
    if (result instanceof RpcError) this.#count(result);
    else this.#noteUse(result);
    return result;
  }

  /** The holder of the token in an Authorization header, if it has one of these scopes or is an admin. */
  authorize(
    header: string | undefined,
    scopes: readonly Scope[],
    what: string,
  ): { caller: Caller; token: string } {
    const token = bearerToken(header);
    if (token === undefined) {
      const message = 'this call needs "authorization: Bearer TOKEN"; `heartwood token` prints one';
      throw new RpcError(Status.UNAUTHENTICATED, "NO_TOKEN", message);
    }
    const caller = this.identify(token);
    if (caller instanceof RpcError) throw caller;
    if (caller.scope === "admin" || scopes.includes(caller.scope)) return { caller, token };
    throw new RpcError(
      Status.PERMISSION_DENIED,
      "WRONG_SCOPE",
      `a ${caller.scope} token cannot call ${what}`,
    );
  }

  /** Calls `end` if an open stream's token stops being accepted before the signal fires. */
  watch({ caller, token }: { caller: Caller; token: string }, signal: AbortSignal, end: Stream["end"]): void {
    if (signal.aborted) return;
    const stream = { token, caller, end };
    this.#streams.add(stream);
    signal.addEventListener("abort", () => {
      if (this.#streams.delete(stream)) this.#noteUse(caller);
    });
    const { expiresMs } = termsOf(caller);
    if (expiresMs !== undefined) void this.#endOnExpiry(stream, expiresMs, signal);
  }

  /** By id, when each named token was last used, if that was since the last call. An open stream is in use now. */
  takeUses(): Map<number, number> {
    for (const { caller } of this.#streams) this.#noteUse(caller);
    const uses = this.#uses;
    this.#uses = new Map();
    return uses;
  }

  /** Calls `onDue` now and then while there are uses to take. While there are none, it sets no timer. */
  async watchUses(onDue: () => void, signal: AbortSignal): Promise<void> {
    while (!signal.aborted && (await this.#used.until(() => this.#uses.size > 0, signal))) {
      onDue();
      await sleep(USE_REPORT_MS, signal);
    }
  }

  #verify(token: string): Caller | undefined {
    const known = this.#verified.get(token);
    if (known) return known;
    const caller =
      verifyToken(this.#secret, token) ??
      (this.#keptDigests.has(tokenDigest(token)) ? claimsOf(token) : undefined);
    if (caller?.scope !== "ping") return caller;
    // Each run has a token of its own, so most of these belong to runs that are over.
    if (this.#verified.size > 2 * this.#firstRuns.size) this.#verified.clear();
    this.#verified.set(token, caller);
    return caller;
  }

  #judge(token: string): Caller | RpcError {
    const caller = this.#verify(token);
    if (caller) return this.#refusalOf(caller) ?? caller;
    return refusal("BAD_TOKEN", "the token is not one of this instance's, or its secret has been replaced");
  }

  #refusalOf(caller: Caller): RpcError | undefined {
    if (caller.scope === "child" || caller.scope === "ping") {
      const { scope, path, run } = caller;
      // The supervisor judges a job's pings, and such a URL may name no run.
      if (run >= this.#nextRun || (scope === "ping" && path.startsWith("jobs/"))) return undefined;
      const firstRun = this.#firstRuns.get(path);
      if (firstRun !== undefined && run >= firstRun) return undefined;
      const holder = firstRun === undefined ? path : `an earlier ${path}`;
      return refusal("REMOVED_CHILD", `this is the token of ${holder}, which is no longer in the tree`);
    }
    if (this.#isOutdated)
      return refusal("BAD_TOKEN", "this service takes no such token until it has the supervisor's secret");
    const { name, id, expiresMs, redeemable } = caller;
    if (expiresMs !== undefined && Date.now() >= expiresMs) {
      const subject = name === undefined ? "the token" : `the token ${name}`;
      return refusal("EXPIRED_TOKEN", `${subject} expired at ${new Date(expiresMs).toISOString()}`);
    }
    if (id === undefined || this.#validIds.has(id)) return undefined;
    return id <= this.#revision
      ? refusal("REVOKED_TOKEN", `the token ${name} was ${redeemable ? "redeemed or revoked" : "revoked"}`)
      : refusal("UNKNOWN_TOKEN", `the supervisor has yet to tell this service of the token ${name}`);
  }

  #checkStreams(withSignatures: boolean): void {
    for (const stream of this.#streams) this.#check(stream, withSignatures);
  }

  #check(stream: Stream, withSignature: boolean): void {
    const result = withSignature ? this.#judge(stream.token) : this.#refusalOf(stream.caller);
    if (!(result instanceof RpcError) || !this.#streams.delete(stream)) return;
    this.#noteUse(stream.caller);
    stream.end(result);
  }

  async #endOnExpiry(stream: Stream, expiresMs: number, signal: AbortSignal): Promise<void> {
    while (this.#streams.has(stream)) {
      await sleep(Math.min(Math.max(expiresMs - Date.now(), 1), EXPIRY_CHECK_MS), signal);
      this.#check(stream, false);
    }
  }

  #count({ reason }: RpcError): void {
    this.refusals.set(reason, (this.refusals.get(reason) ?? 0) + 1);
  }

  #noteUse(caller: Caller): void {
    const { id } = termsOf(caller);
    if (id === undefined) return;
    const isFirst = this.#uses.size === 0;
    this.#uses.set(id, Date.now());
    if (isFirst) this.#used.notify();
  }
}
