import { inspect } from "node:util";
import { type Encoded, sizeOf } from "../../../lib/tasks/data.ts";
import {
  clip,
  MAX_DATA_BYTES,
  MAX_MESSAGE_CHARACTERS,
  MAX_STACK_CHARACTERS,
  tooLarge,
} from "../../../lib/tasks/limits.ts";

export interface Job {
  readonly taskId: string;
  readonly name: string;
  readonly attempt: number;
  readonly payload: Encoded;
}

export type Result =
  | { readonly value: Encoded }
  | { readonly error: { readonly message: string; readonly stack: string; readonly permanent: boolean } };

export type ReportProgress = (fraction: number, message: string) => void;

export interface Running {
  /** It never rejects. */
  readonly result: Promise<Result>;
  abort(): void;
}

/** One way of running tasks: in this process, in threads, or as commands. */
export interface Runner {
  start(job: Job, progress: ReportProgress): Running;
  /** A runner with threads says how many it has, and is told how many to keep. */
  readonly threads?: {
    readonly ready: number;
    plan(count: number, maxTasksEach: number): void;
    onChange: () => void;
  };
}

export function failure(message: string, stack = "", permanent = false): Result {
  return {
    error: {
      message: clip(message, MAX_MESSAGE_CHARACTERS),
      stack: clip(stack, MAX_STACK_CHARACTERS),
      permanent,
    },
  };
}

/** Anything can be thrown. The stack is followed by the error's causes and properties. */
export function failureFrom(thrown: unknown): Result {
  const { message, stack, permanent } = Object(thrown) as Record<string, unknown>;
  const described = typeof thrown === "string" ? thrown : inspect(thrown);
  const text =
    typeof message === "string" && message !== "" ? message : (described.split("\n    at ")[0] ?? "");
  return failure(text, typeof stack === "string" ? described : "", permanent === true);
}

export function success(value: Encoded): Result {
  return sizeOf(value) > MAX_DATA_BYTES
    ? failure(tooLarge("its result", sizeOf(value)), "", true)
    : { value };
}
