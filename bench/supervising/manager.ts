import type { Sandbox } from "../sandbox.ts";

export interface Work {
  /** The children are named child1, child2 and so on. */
  readonly count: number;
  readonly command: readonly string[];
  /** Whether their output is to be kept. */
  readonly logged?: boolean;
}

/** A process manager, driven by its own commands as a user would. */
export interface Manager {
  readonly name: string;
  /** Writes its config. */
  prepare(sandbox: Sandbox, work: Work): void;
  /** Starts the manager and its children. */
  start(sandbox: Sandbox): Promise<unknown>;
  status(sandbox: Sandbox): Promise<unknown>;
  /** Stops the first child, or all of them and the manager. */
  stop(sandbox: Sandbox, what: "first" | "all"): Promise<unknown>;
  /** Brings the manager back after a SIGKILL, unless it comes back by itself. */
  revive?(sandbox: Sandbox): Promise<unknown>;
  logFile(sandbox: Sandbox): string;
}

export function namesOf(count: number): string[] {
  return Array.from({ length: count }, (_, index) => `child${index + 1}`);
}
