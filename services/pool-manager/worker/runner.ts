import { inspect } from "node:util";
import { type Encoded, sizeOf } from "../../../lib/tasks/data.ts";
import {
  clip,
  MAX_DATA_BYTES,
  MAX_MESSAGE_CHARACTERS,
  MAX_STACK_CHARACTERS,
  tooLarge,
} from "../../../lib/tasks/limits.ts";
import { type TryLater, tryLaterOf } from "./try-later.ts";

export interface TaskInput {
  readonly taskId: string;
  readonly name: string;
  readonly attempt: number;
  readonly payload: Encoded;
  readonly group: string | undefined;
  /** What an earlier attempt last saved. */
  readonly saved: Encoded | undefined;
}

export interface TaskError {
  readonly message: string;
  readonly stack: string;
  readonly permanent: boolean;
  /** Set if the task has asked to be tried later, which is no failure. */
  readonly later?: TryLater;
}

export type Result = { readonly value: Encoded } | { readonly error: TaskError };

/** What a running attempt can send to the pool-manager. */
export interface Reporter {
  progress(fraction: number, message: string): void;
  /** Resolves once the checkpoint, or a later one, is on disk. Rejects if it is refused. */
  save(value: Encoded): Promise<void>;
}

export interface Running {
  /** It never rejects. */
  readonly result: Promise<Result>;
  abort(): void;
}

/** One way of running tasks: in this process, in threads, in Python, or as commands. It writes a task's output with a `TaskOutput`. */
export interface Runner {
  start(input: TaskInput, reporter: Reporter): Running;
  /** Called just before the worker exits, for a runner whose processes should end in order. */
  close?(): Promise<void>;
  /** A runner with threads says how many it has, and is told how many to keep. */
  readonly threads?: {
    readonly ready: number;
    plan(count: number, maxTasksEach: number): void;
    onChange: () => void;
  };
}

export function failure(message: string, stack = "", permanent = false, later?: TryLater): Result {
  return {
    error: {
      message: clip(message, MAX_MESSAGE_CHARACTERS),
      stack: clip(stack, MAX_STACK_CHARACTERS),
      permanent,
      later,
    },
  };
}

/** Anything can be thrown. The stack is followed by the error's causes and properties. */
export function failureFrom(thrown: unknown): Result {
  const { message, stack, permanent } = Object(thrown) as Record<string, unknown>;
  const described = typeof thrown === "string" ? thrown : inspect(thrown);
  const text =
    typeof message === "string" && message !== "" ? message : (described.split("\n    at ")[0] ?? "");
  const later = tryLaterOf(thrown, Date.now());
  return failure(text, typeof stack === "string" ? described : "", permanent === true, later);
}

export function success(value: Encoded): Result {
  return sizeOf(value) > MAX_DATA_BYTES
    ? failure(tooLarge("its result", sizeOf(value)), "", true)
    : { value };
}
