// What an attempt costs its task, and when the task runs again.
import type { Settings } from "./settings.ts";

/** A task that has been told to try later for this long is overdue. It is then a problem, and loses attempts. */
export const OVERDUE_MS = 86_400_000;
/** The wait of a task that is not at fault, and only has to let others go first. */
export const STEP_ASIDE_MS = 1000;
/** The longest wait that the pool chooses for a task that asks to be tried later and does not say when. */
const LONGEST_CHOSEN_WAIT_MS = 60_000;
/** A backoff is lengthened by up to this share, so that tasks that failed together do not return together. */
const JITTER = 0.25;
/** The same for a wait that was asked for, with the most that it may add. */
const ASKED_JITTER = { share: 0.1, maxMs: 5000 } as const;

export interface Failure {
  readonly message: string;
  readonly stack: string;
}

/** How an attempt ended. A result is JSON text or bytes. */
export type Ending =
  | { readonly kind: "succeeded"; readonly result: string | Uint8Array }
  | { readonly kind: "failed"; readonly failure: Failure; readonly permanent: boolean }
  /** It asked to be tried later. An `afterMs` of 0 lets the pool choose. */
  | {
      readonly kind: "postponed";
      readonly failure: Failure;
      readonly afterMs: number;
      readonly rateLimited: boolean;
    }
  | { readonly kind: "timed_out"; readonly timeoutMs: number; readonly hung: boolean }
  /** Its worker died or hung with no other task. */
  | { readonly kind: "crashed"; readonly reason: string }
  /** Its worker died or hung, and the culprit is not known. */
  | { readonly kind: "suspected"; readonly isolation: number }
  /** A shutdown or Heartwood's own crash cut it short. */
  | { readonly kind: "interrupted" }
  /** It never began. */
  | { readonly kind: "returned" }
  /** It never began, and should let other tasks go first. */
  | { readonly kind: "deferred" };

/** What is known of a task's part in the deaths of workers. */
export interface Suspicion {
  /** Whether its last attempt ended with its worker's death. */
  readonly suspected: boolean;
  /** The most tasks that its process may hold, all of them isolated too. 0 if it is not isolated. */
  readonly isolation: number;
}

export interface Retry extends Suspicion {
  readonly kind: "retry";
  /** Undefined leaves the task's last failure as it is. */
  readonly failure: Failure | undefined;
  readonly delayMs: number;
  /** Whether the attempt does not count. */
  readonly free: boolean;
  /** When the task was first told to try later, by the wall clock. Undefined if it has failed for itself since. */
  readonly postponedAtMs: number | undefined;
}

/** What becomes of the task. */
export type Disposition =
  | { readonly kind: "succeeded"; readonly result: string | Uint8Array }
  | { readonly kind: "dead"; readonly failure: Failure }
  | Retry
  /** Back to the queue at once, and the attempt does not count. */
  | ({ readonly kind: "requeue" } & Suspicion);

export interface Attempt extends Suspicion {
  /** From 1. */
  readonly attempt: number;
  readonly postponedAtMs: number | undefined;
}

export interface Circumstances {
  readonly wallMs: number;
  /** From 0 to just under 1. */
  readonly random: number;
  /** Whether a failure costs no attempt, because the breaker has opened lately. */
  readonly failuresAreFree: boolean;
}

const CLEARED: Suspicion = { suspected: false, isolation: 0 };

/** The failure, if the ending is one that a retry may mend. Only those count toward the breaker. */
export function retriableFailure(ending: Ending): Failure | undefined {
  if (ending.kind === "failed") return ending.permanent ? undefined : ending.failure;
  if (ending.kind === "crashed") return { message: `its worker ${ending.reason}`, stack: "" };
  if (ending.kind === "timed_out")
    return { message: `it timed out after ${ending.timeoutMs / 1000} s`, stack: "" };
  return undefined;
}

/**
 * The endings of attempts that died together. One death may have had an outside cause, so it only marks them. Those
 * that die again run in halves, until the culprit is alone. A hang is a task's doing, so it is halved at once.
 */
export function sharedDeath(attempts: readonly Attempt[], hung = false): (attempt: Attempt) => Ending {
  const isRepeat = ({ suspected, isolation }: Attempt): boolean => hung || suspected || isolation > 0;
  const half = Math.ceil(attempts.filter(isRepeat).length / 2);
  return (attempt) => ({
    kind: "suspected",
    isolation: isRepeat(attempt) ? Math.min(half, Math.ceil(attempt.isolation / 2) || half) : 0,
  });
}

/** The same where nobody saw a process die, as when a host vanishes. Even a lone task is then excused once. */
export function unseenDeath(attempts: readonly Attempt[], reason: string): (attempt: Attempt) => Ending {
  const shared = sharedDeath(attempts);
  return (attempt) =>
    attempt.isolation === 1 || (attempt.suspected && attempts.length === 1)
      ? { kind: "crashed", reason }
      : shared(attempt);
}

function backoffMs(attempt: number, { retry }: Settings, random: number): number {
  const leastMs = Math.min(retry.delayMs * 2 ** (attempt - 1), retry.maxDelayMs / (1 + JITTER));
  return Math.ceil(leastMs * (1 + JITTER * random));
}

/** With no delay asked for, a task waits half as long as it has been put off so far. */
function postponementMs(askedMs: number, forMs: number, { retry }: Settings, random: number): number {
  if (askedMs > 0) {
    const waitMs = Math.min(askedMs, OVERDUE_MS);
    return Math.ceil(waitMs + Math.min(waitMs * ASKED_JITTER.share, ASKED_JITTER.maxMs) * random);
  }
  const leastMs = Math.max(retry.delayMs, Math.min(forMs / 2, LONGEST_CHOSEN_WAIT_MS));
  return Math.ceil(Math.min(leastMs, retry.maxDelayMs / (1 + JITTER)) * (1 + JITTER * random));
}

export function dispositionOf(
  ending: Ending,
  { attempt, suspected, isolation, postponedAtMs }: Attempt,
  settings: Settings,
  { wallMs, random, failuresAreFree }: Circumstances,
): Disposition {
  if (ending.kind === "succeeded") return ending;
  if (ending.kind === "suspected") return { kind: "requeue", suspected: true, isolation: ending.isolation };
  if (ending.kind === "interrupted" || ending.kind === "returned")
    return { kind: "requeue", suspected, isolation };
  const stepAside = { kind: "retry", delayMs: STEP_ASIDE_MS, free: true, postponedAtMs } as const;
  if (ending.kind === "deferred") return { ...stepAside, failure: undefined, suspected, isolation };
  const isLast = attempt >= settings.maxAttempts;

  if (ending.kind === "postponed") {
    const sinceMs = postponedAtMs ?? wallMs;
    const delayMs = postponementMs(ending.afterMs, wallMs - sinceMs, settings, random);
    const free = wallMs - sinceMs < OVERDUE_MS;
    const { message, stack } = ending.failure;
    const failure = free
      ? ending.failure
      : { message: `it has been put off for over a day: ${message}`, stack };
    if (!free && isLast) return { kind: "dead", failure };
    return { kind: "retry", failure, delayMs, free, postponedAtMs: sinceMs, ...CLEARED };
  }

  const failure = retriableFailure(ending);
  if (!failure) return { kind: "dead", failure: (ending as Ending & { kind: "failed" }).failure };
  const endangersOthers = ending.kind === "crashed" || (ending.kind === "timed_out" && ending.hung);
  const suspicion = {
    suspected: ending.kind === "crashed",
    isolation: Number(endangersOthers && settings.type !== "prefork"),
  };
  if (failuresAreFree) return { ...stepAside, failure, ...suspicion };
  if (isLast) return { kind: "dead", failure };
  const delayMs = backoffMs(attempt, settings, random);
  return { kind: "retry", failure, delayMs, free: false, postponedAtMs: undefined, ...suspicion };
}
