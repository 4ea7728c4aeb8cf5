import { PoolService } from "../gen/heartwood/pool/v1/pool_pb.ts";
import { SupervisorService } from "../gen/heartwood/supervisor/v1/supervisor_pb.ts";
import { MAX_TIMER_MS } from "../lib/async/wait.ts";
import { Retry } from "../lib/client/retry.ts";
import { MAX_REST_MS } from "../lib/config/units.ts";
import {
  DEFAULT_REPLY_TIMEOUT_MS,
  type Fields,
  MAX_REPLY_TIMEOUT_MS,
  MAX_WINDOW,
} from "../lib/messages/protocol.ts";
import type { Client } from "../lib/rpc/client.ts";
import { isInterruption } from "../lib/rpc/errors.ts";
import { toDuration } from "../lib/rpc/time.ts";
import { type SpendOptions, sendSpendReport, spendReportOf } from "../lib/spend/report.ts";
import { type Component, type ComponentState, Components } from "./components.ts";
import { type Identity, identityIn } from "./environment.ts";
import { EventGate } from "./event-gate.ts";
import { HeartbeatBuilder, type SelfReport } from "./heartbeats/builder.ts";
import { HeartbeatScheduler } from "./heartbeats/scheduler.ts";
import { HeartbeatSender } from "./heartbeats/sender.ts";
import { type CommandHandler, type EventHandler, Messenger } from "./messages/messenger.ts";
import { checkFunction, checkKeys, countUpTo, type Duration, invalid, positiveMs } from "./options.ts";
import { notSupervised, type Report, reporter } from "./problems.ts";
import { stopOnSignals } from "./signals.ts";
import { Tasks } from "./tasks.ts";

/** How long the supervisor may stay away before a request to rest or to restart fails. */
const SUPERVISOR_PATIENCE_MS = 60_000;

export interface SupervisedOptions {
  /** "auto", the default, beats from the event loop. "manual" beats only at `beat()`, so a hung `await` is silent too. */
  readonly heartbeat?: "auto" | "manual";
  /** "manual" holds back every heartbeat until `ready()`, for a child with `ready: heartbeat`. */
  readonly ready?: "auto" | "manual";
  /** A label for its heartbeats. */
  readonly type?: string;
  /** Started in this order before `supervised` returns. */
  readonly components?: readonly Component[];
  /** How often each component's health is checked. The default is 5 s. */
  readonly checkInterval?: Duration;
  /** The most commands handled at once. The default is 16. */
  readonly maxCommands?: number;
  /** The most calls of each event handler that run at once. The default is 16. */
  readonly maxEvents?: number;
  /** Takes what goes wrong in the background. The default prints a line to stderr. */
  readonly onError?: (error: Error) => void;
}

function isAuto(name: string, mode: string = "auto"): boolean {
  if (mode !== "auto" && mode !== "manual") throw invalid(name, '"auto" or "manual"', mode);
  return mode === "auto";
}

/** A program's handle on its own supervision. */
export class Supervised {
  /** Its path in the tree. Undefined outside Heartwood, as are `run` and `replica`. */
  readonly path: string | undefined;
  readonly run: number | undefined;
  readonly replica: number | undefined;
  readonly tasks: Tasks;
  readonly #supervisor: Identity["supervisor"] | undefined;
  readonly #report: Report;
  readonly #builder: HeartbeatBuilder;
  readonly #scheduler: HeartbeatScheduler | undefined;
  readonly #components: Components;
  readonly #messenger: Messenger;
  readonly #maxEvents: number;
  readonly #hooks: (() => unknown)[] = [];
  readonly #reports = new Set<Promise<void>>();
  readonly #stopping = new AbortController();
  #stopped: Promise<boolean> | undefined;
  #releaseSignals: (() => void) | undefined;

  private constructor(options: SupervisedOptions, identity: Identity | undefined) {
    const { type = "", components = [], checkInterval = 5, maxCommands = 16, maxEvents = 16 } = options;
    if (typeof type !== "string") throw invalid("type", "text", type);
    if (options.onError !== undefined) checkFunction("onError", options.onError);
    const automatic = isAuto("heartbeat", options.heartbeat);
    this.path = identity?.path;
    this.run = identity?.run;
    this.replica = identity?.replica;
    this.#supervisor = identity?.supervisor;
    this.#report = reporter(options.onError);
    this.#builder = new HeartbeatBuilder(identity?.path ?? "", type, this.#report);
    this.#components = new Components(components, positiveMs("checkInterval", checkInterval), this.#report);
    const window = countUpTo("maxCommands", maxCommands, MAX_WINDOW);
    this.#maxEvents = countUpTo("maxEvents", maxEvents, MAX_WINDOW);
    this.#messenger = new Messenger(identity?.gateway, window, this.#report);
    const pools = identity?.pools.client(PoolService);
    this.tasks = new Tasks(() => {
      if (!pools) throw notSupervised("submitting a task");
      return pools;
    });
    if (identity?.heartbeatIntervalMs) {
      const sender = new HeartbeatSender(identity, this.#report);
      const send = async (busySeconds: number): Promise<boolean> => {
        try {
          return await sender.deliver({ ...this.#builder.compose(this.components), busySeconds });
        } catch (error) {
          // Reading its own memory use fails in a process that is out of descriptors.
          this.#report("a heartbeat could not be made", error);
          return false;
        }
      };
      this.#scheduler = new HeartbeatScheduler({ intervalMs: identity.heartbeatIntervalMs, automatic, send });
    }
  }

  /** @internal */
  static async start(options: SupervisedOptions, identity: Identity | undefined): Promise<Supervised> {
    const readyAtOnce = isAuto("ready", options.ready);
    const self = new Supervised(options, identity);
    if (options.components?.some((component) => component.supervised)) self.#catchSignals();
    try {
      await self.#components.start();
    } catch (error) {
      await self.stop();
      throw error;
    }
    if (readyAtOnce && options.heartbeat === "manual") self.#scheduler?.release();
    else if (readyAtOnce) await self.ready();
    return self;
  }

  get components(): readonly ComponentState[] {
    return this.#components.states;
  }

  /** Fires when a shutdown begins. To finish a piece of work first, wait for it in `onShutdown`. */
  get stopping(): AbortSignal {
    return this.#stopping.signal;
  }

  /** Sends the first heartbeat, once the handlers added so far are in place at the router. */
  async ready(): Promise<void> {
    await this.#messenger.settle();
    this.#scheduler?.release();
    await this.#scheduler?.now();
  }

  /** Sets what the following heartbeats say, without sending one. */
  report(fields: SelfReport): void {
    this.#builder.update(fields);
  }

  /** Sends a heartbeat, and ends a `busy` spell. Resolves to whether it arrived, and never rejects. */
  async beat(fields: SelfReport = {}): Promise<boolean> {
    this.report(fields);
    return (await this.#scheduler?.beat()) ?? false;
  }

  /** Allows this much silence, or until the next `beat()`. Await it before blocking. Resolves to whether it arrived. */
  async busy(duration: Duration): Promise<boolean> {
    const forMs = positiveMs("busy's argument", duration);
    return (await this.#scheduler?.busy(forMs)) ?? false;
  }

  /**
   * Counts an amount toward the spending limits that cover this program, and resolves once it is on disk. It rides out a
   * restart of Heartwood, and a shutdown waits for it. Outside Heartwood it does nothing.
   */
  async spend(meter: string, amount: number, options?: SpendOptions): Promise<void> {
    const sending = sendSpendReport(spendReportOf(meter, amount, options));
    this.#reports.add(sending);
    await sending.finally(() => this.#reports.delete(sending));
  }

  /** Runs the hook at SIGTERM, SIGINT or `stop()`. Hooks run one at a time, last added first. */
  onShutdown(hook: () => unknown): void {
    checkFunction("a shutdown hook", hook);
    this.#hooks.push(hook);
    this.#catchSignals();
  }

  /**
   * Asks to be stopped, and started again after this long, at no cost to any budget. It resolves once that is stored.
   * The program may then exit, or wait for its stop signal.
   */
  async rest(duration: Duration): Promise<void> {
    const request = { duration: toDuration(positiveMs("rest's argument", duration, MAX_REST_MS)) };
    await this.#askSupervisor("resting", (supervisor) => supervisor.restSelf(request));
  }

  /**
   * Asks to be restarted. The next run finds the note in the file that HEARTWOOD_LAST_RUN names. It resolves as `rest`
   * does, and rejects with the reason CHECK_FAILED if `hooks.check` refuses.
   */
  async restart(note = ""): Promise<void> {
    if (typeof note !== "string") throw invalid("a note", "text", note);
    // It takes as long as the program's check hook does.
    const options = { deadlineMs: MAX_TIMER_MS };
    await this.#askSupervisor("restarting", (supervisor) => supervisor.restartSelf({ note }, options));
  }

  /** Answers a command, and keeps the program alive as a server does. Returns what removes the handler. */
  onCommand(command: string, handler: CommandHandler): () => void {
    const remove = this.#messenger.onCommand(command, handler);
    this.#catchSignals();
    return remove;
  }

  /** Follows a topic, or all that begin alike with "prefix*", and keeps the program alive. Returns what stops that. */
  onEvent(topic: string, handler: EventHandler): () => void {
    checkFunction("an event's handler", handler);
    const gate = new EventGate(handler, this.#maxEvents, this.stopping, this.#report);
    const remove = this.#messenger.onEvent(topic, gate.take);
    return () => {
      remove();
      gate.clear();
    };
  }

  /** Resolves once the command is in the target's mailbox. */
  async send(target: string, command: string, args: Fields = {}): Promise<void> {
    await this.#messenger.command(target, command, args);
  }

  /** The target's reply. The default timeout is 30 s. */
  async request<Result = unknown>(
    target: string,
    command: string,
    args: Fields = {},
    options: { readonly timeout?: Duration } = {},
  ): Promise<Result> {
    checkKeys("request", options, ["timeout"]);
    const timeoutMs = positiveMs(
      "timeout",
      options.timeout ?? DEFAULT_REPLY_TIMEOUT_MS / 1000,
      MAX_REPLY_TIMEOUT_MS,
    );
    return (await this.#messenger.command(target, command, args, timeoutMs)) as Result;
  }

  /** Resolves to the number of subscribers that were given the event: outside Heartwood, 0. */
  publish(topic: string, data: Fields = {}): Promise<number> {
    return this.#messenger.publish(topic, data);
  }

  /**
   * Shuts down as a signal would, but leaves the exit to the program. It waits for the command handlers
   * and the hooks, so none of those may wait for it.
   */
  async stop(): Promise<void> {
    await this.#stopOnce();
  }

  /** For a call that is safe to repeat. */
  async #askSupervisor(what: string, call: (client: Client<typeof SupervisorService>) => Promise<unknown>) {
    const client = this.#supervisor?.client(SupervisorService);
    if (!client) throw notSupervised(what);
    await new Retry({ timeoutMs: SUPERVISOR_PATIENCE_MS, isRetryable: isInterruption }).run(() =>
      call(client),
    );
  }

  /** A program with nothing to finish keeps the default, and dies at the signal. */
  #catchSignals(): void {
    if (!this.#stopped) this.#releaseSignals ??= stopOnSignals(() => this.#stopOnce());
  }

  #stopOnce(): Promise<boolean> {
    // It begins in a later microtask, so that a listener of `stopping` finds it already under way.
    this.#stopped ??= Promise.resolve().then(() => this.#shutDown());
    return this.#stopped;
  }

  /** Heartbeats go on to the end. Resolves to whether all went well. */
  async #shutDown(): Promise<boolean> {
    this.#stopping.abort();
    await this.#messenger.drain();
    let clean = true;
    for (let hook = this.#hooks.pop(); hook; hook = this.#hooks.pop()) {
      try {
        await hook();
      } catch (error) {
        clean = false;
        this.#report("a shutdown hook failed", error);
      }
    }
    clean = (await this.#components.stop()) && clean;
    await Promise.allSettled(this.#reports);
    this.#scheduler?.stop();
    this.#releaseSignals?.();
    return clean;
  }
}

/**
 * Joins a program to its supervisor: starts its components, and then its heartbeats. Outside Heartwood
 * the program runs all the same, with heartbeats off.
 */
export async function supervised(options: SupervisedOptions = {}): Promise<Supervised> {
  const known = [
    "heartbeat",
    "ready",
    "type",
    "components",
    "checkInterval",
    "maxCommands",
    "maxEvents",
    "onError",
  ] as const;
  checkKeys("supervised", options, known);
  return Supervised.start(options, identityIn(process.env));
}
