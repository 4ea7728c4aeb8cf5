// A task's payload or result, as lines to read.
import type { Data } from "../../gen/heartwood/pool/v1/pool_pb.ts";
import { attempt } from "../../lib/errors.ts";
import { formatCount } from "./format.ts";

const MAX_CHARACTERS = 100_000;
const MAX_INDENT = 20;
const HEX_BYTES = 4096;
const CUT = "This is only its beginning. `heartwood task get` prints it all.";

/** It works on the text, since parsing would round big integers and reorder keys. */
function indented(json: string): string {
  let depth = 0;
  const newline = (): string => `\n${"  ".repeat(Math.min(Math.max(depth, 0), MAX_INDENT))}`;
  return json.replace(/"(?:[^"\\]|\\.)*"?|\{\s*\}|\[\s*\]|[{}[\],:]|\s+/g, (token) => {
    depth += Number(token === "{" || token === "[") - Number(token === "}" || token === "]");
    if (token === "{" || token === "[" || token === ",") return token + newline();
    if (token === "}" || token === "]") return newline() + token;
    return token === ":" ? ": " : token.trim() && token;
  });
}

function textOf(bytes: Uint8Array): string | undefined {
  return attempt(() => new TextDecoder("utf-8", { fatal: true }).decode(bytes));
}

export function describeData(data: Data | undefined): { lines: string[]; note?: string } {
  const { kind } = data ?? {};
  if (kind?.case !== "json" && kind?.case !== "raw") return { lines: ["null"] };
  const text = kind.case === "json" ? kind.value : textOf(kind.value);
  if (text !== undefined) {
    const start = text.slice(0, MAX_CHARACTERS);
    const lines = (kind.case === "json" ? indented(start) : start).split("\n");
    return { lines, note: start.length < text.length ? CUT : undefined };
  }
  const bytes = kind.value as Uint8Array;
  const hex = Array.from(bytes.subarray(0, HEX_BYTES), (byte) => byte.toString(16).padStart(2, "0")).join(
    " ",
  );
  const note = `${formatCount(bytes.length)} bytes, in hexadecimal. ${bytes.length > HEX_BYTES ? CUT : ""}`;
  return { lines: [hex], note };
}
