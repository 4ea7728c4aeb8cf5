import { messageOf } from "../lib/errors.ts";
import { RpcError, Status } from "../lib/rpc/errors.ts";

export const EXIT = { done: 0, failed: 1, usage: 2, notRunning: 3 } as const;

/** Ends a command with a message for its user and an exit code. */
export class CommandError extends Error {
  readonly exitCode: number;

  constructor(message: string, exitCode: number = EXIT.failed) {
    super(message);
    this.exitCode = exitCode;
  }
}

/** Any error from `read` is a mistake in how the command was called. */
export function asUsage<T>(read: () => T): T {
  try {
    return read();
  } catch (error) {
    throw new CommandError(messageOf(error), EXIT.usage);
  }
}

export function exitCodeOf(error: unknown): number {
  if (error instanceof CommandError) return error.exitCode;
  return error instanceof RpcError && error.code === Status.INVALID_ARGUMENT ? EXIT.usage : EXIT.failed;
}
