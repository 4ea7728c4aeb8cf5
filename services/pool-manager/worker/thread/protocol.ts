import type { Encoded } from "../../../../lib/tasks/data.ts";
import type { Result } from "../runner.ts";

/** A thread's `workerData`. After it, the thread is sent one Job at a time. */
export interface ThreadSetup {
  readonly module: string;
  readonly pool: string;
  readonly shared: SharedArrayBuffer;
}

export type FromThread =
  | { readonly kind: "ready" }
  | { readonly kind: "progress"; readonly fraction: number; readonly message: string }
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
