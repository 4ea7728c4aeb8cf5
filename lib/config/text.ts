import { readFileSync } from "node:fs";

/** Decodes a text file as editors save it: UTF-8 or UTF-16, with or without a byte-order mark, LF or CRLF. */
export function decodeText(bytes: Uint8Array): string {
  const [first, second] = bytes;
  let encoding = "utf-8";
  if ((first === 0xff && second === 0xfe) || (first !== 0 && second === 0)) encoding = "utf-16le";
  else if ((first === 0xfe && second === 0xff) || (first === 0 && second !== 0)) encoding = "utf-16be";
  try {
    return new TextDecoder(encoding, { fatal: true }).decode(bytes).replace(/\r\n?/g, "\n");
  } catch {
    throw new Error("it is not UTF-8 or UTF-16 text; save it as UTF-8");
  }
}

export function readText(file: string): string {
  return decodeText(readFileSync(file));
}
