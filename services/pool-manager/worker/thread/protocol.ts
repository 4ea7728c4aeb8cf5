import type { Encoded } from "../../../../lib/tasks/data.ts";
import type { Result, TaskInput } from "../runner.ts";

/** A thread's `workerData`. */
export interface ThreadSetup {
  readonly module: string;
  readonly pool: string;
  readonly shared: SharedArrayBuffer;
  /** Begins the mark of every subprocess that the thread starts. */
  readonly mark: string;
}

/** A thread is sent one task at a time. */
export type ToThread =
  | { readonly kind: "task"; readonly input: TaskInput }
  /** `error` is set if the checkpoint was not saved. */
  | { readonly kind: "saved"; readonly number: number; readonly error?: string };

export type FromThread =
  | { readonly kind: "save"; readonly number: number; readonly value: Encoded }
  | { readonly kind: "ready" }
  | { readonly kind: "progress"; readonly fraction: number; readonly message: string }
  | { readonly kind: "children"; readonly pids: readonly number[] }
  | { readonly kind: "ended"; readonly result: Result };

/** Makes data ready to move between threads. A view of a larger buffer is copied out of it first. */
export function movable(data: Encoded): { data: Encoded; transfer: ArrayBuffer[] } {
  if (typeof data === "string") return { data, transfer: [] };
  const { buffer, byteLength } = data;
  if (buffer instanceof ArrayBuffer && byteLength > 0 && buffer.byteLength === byteLength)
    return { data, transfer: [buffer] };
  const copy = new Uint8Array(data);
  return { data: copy, transfer: [copy.buffer] };
}
