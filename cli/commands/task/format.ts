import { type Task, TaskState } from "../../../gen/heartwood/pool/v1/pool_pb.ts";
import type { Encoded } from "../../../lib/tasks/data.ts";

export function stateName({ state }: Task): string {
  return TaskState[state].toLowerCase();
}

/**
 * One line of JSON, made without parsing, so that key order and big integers survive. Characters that
 * could drive a terminal become escapes, which mean the same to a JSON reader.
 */
export function jsonLine(data: Encoded): string {
  if (typeof data !== "string") return JSON.stringify({ base64: Buffer.from(data).toString("base64") });
  return data
    .replace(/[\r\n][ \t\r\n]*/g, "")
    .replace(
      /[\u007f-\u009f\u2028-\u202e\u2066-\u2069]/g,
      (character) => `\\u${character.charCodeAt(0).toString(16).padStart(4, "0")}`,
    );
}

export function progressText({ progress }: Task): string {
  return progress ? `${Math.floor(progress.fraction * 100 + 1e-9)}% ${progress.message}`.trimEnd() : "";
}
