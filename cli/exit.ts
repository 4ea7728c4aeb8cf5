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

export function exitCodeOf(error: unknown): number {
  if (error instanceof CommandError) return error.exitCode;
  return error instanceof RpcError && error.code === Status.INVALID_ARGUMENT ? EXIT.usage : EXIT.failed;
}
