import { isAnyArrayBuffer } from "node:util/types";
import type { Data } from "../../gen/heartwood/pool/v1/pool_pb.ts";

/** A payload or result as it is stored and sent: JSON text, or raw bytes. */
export type Encoded = string | Uint8Array;

/** Buffers and typed arrays stay bytes. All else becomes JSON, with undefined as null; it throws if it cannot. */
export function encode(value: unknown): Encoded {
  if (ArrayBuffer.isView(value)) return new Uint8Array(value.buffer, value.byteOffset, value.byteLength);
  if (isAnyArrayBuffer(value)) return new Uint8Array(value);
  return JSON.stringify(value) ?? "null";
}

/** Bytes become a Buffer over the same memory. */
export function decode(encoded: Encoded): unknown {
  if (typeof encoded === "string") return JSON.parse(encoded);
  return Buffer.from(encoded.buffer, encoded.byteOffset, encoded.byteLength);
}

export function sizeOf(encoded: Encoded): number {
  return typeof encoded === "string" ? Buffer.byteLength(encoded) : encoded.byteLength;
}

/** A message that names its type is encoded as it is. Any other is copied first, which counts beside a short task. */
export function toData(encoded: Encoded): Data {
  return {
    $typeName: "heartwood.pool.v1.Data",
    kind: typeof encoded === "string" ? { case: "json", value: encoded } : { case: "raw", value: encoded },
  };
}

/** Reads Data that the pool-manager sent, which is never in the `value` form. */
export function fromData(data: Data | undefined): Encoded {
  return data?.kind.case === "json" || data?.kind.case === "raw" ? data.kind.value : "null";
}

/** Why the text is not JSON, or undefined if it is. */
export function jsonProblem(text: string): string | undefined {
  try {
    JSON.parse(text);
    return undefined;
  } catch (error) {
    return (error as SyntaxError).message;
  }
}
