import { sleep } from "../../lib/async/wait.ts";
import { isInterruption, RpcError } from "../../lib/rpc/errors.ts";
import type { Heartwood } from "../../sdk/connect.ts";
import type { Random } from "../../test/simulation/random.ts";
import type { CheckPoller } from "../check-poller.ts";
import type { Violation } from "../checks/evidence.ts";
import type { FaultInjector } from "../fault-injector.ts";
import type { Observer } from "../observer.ts";
import type { Sandbox } from "../sandbox.ts";

const ROUND_MS = 400;

export interface Parts {
  readonly sandbox: Sandbox;
  readonly api: Heartwood;
  readonly observer: Observer;
  readonly injector: FaultInjector;
  readonly poller: CheckPoller;
  readonly say: (text: string) => void;
  readonly report: (violations: Violation[]) => void;
  /** Counts something that was tried and held, for the summary. */
  readonly count: (what: string, amount?: number) => void;
  /** Fires a little before `calm`, when no new round may begin. */
  readonly lastCall: AbortSignal;
  /** Fires when no new fault may begin. */
  readonly calm: AbortSignal;
  readonly over: AbortSignal;
}

/** Uses one feature of Heartwood, with faults of its own. It resolves once it has left all as it should be. */
export type Feature = (context: Context) => Promise<void>;

export interface Context extends Parts {
  readonly random: Random;
  /**
   * Asks until the answer is truthy, and returns that. It has no deadline of its own: what is still awaited when
   * everything should have recovered fails the run. It throws once the run is over.
   */
  until<T>(what: string, ask: () => T | Promise<T>): Promise<NonNullable<Exclude<T, false>>>;
  /** Plays one round after another, with a wait in this range before each but the first, until the last call. */
  repeat(leastMs: number, mostMs: number, round: (number: number) => Promise<void>): Promise<void>;
}

/** Whether a call may be answered if it is repeated, once a fault has passed. */
export function isPassing(error: unknown): boolean {
  const isFull = error instanceof RpcError && ["DISK_FULL", "CANNOT_STORE"].includes(error.reason);
  return isFull || isInterruption(error);
}

/** `awaited` holds what the features are waiting for. */
export function contextOf(parts: Parts, random: Random, awaited: Set<string>): Context {
  const { over, lastCall } = parts;
  return {
    ...parts,
    random,
    async until<T>(what: string, ask: () => T | Promise<T>) {
      const text = `since ${new Date().toISOString().slice(11, 23)}, the run has waited until ${what}`;
      awaited.add(text);
      for (; ; await sleep(ROUND_MS, over)) {
        over.throwIfAborted();
        try {
          const answer = await ask();
          if (!answer) continue;
          awaited.delete(text);
          return answer as NonNullable<Exclude<T, false>>;
        } catch (error) {
          if (!isPassing(error)) throw error;
        }
      }
    },
    async repeat(leastMs, mostMs, round) {
      for (let number = 0; !lastCall.aborted; number++) {
        await round(number);
        await sleep(random.between(leastMs, mostMs), lastCall);
      }
    },
  };
}
