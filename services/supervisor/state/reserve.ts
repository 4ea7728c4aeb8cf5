import { createHash } from "node:crypto";
import {
  closeSync,
  fdatasyncSync,
  openSync,
  readFileSync,
  rmSync,
  statSync,
  writeFileSync,
  writeSync,
} from "node:fs";
import { deflateSync, inflateSync } from "node:zlib";

/** There are two slots, written in turn, so that a write that is cut short leaves the one before it. */
const SLOT_BYTES = 512 * 1024;
/** A slot holds a SHA-256 of the rest, the number of the write, the body's length, and the deflated body. */
const AT = { number: 32, length: 36, body: 40 } as const;

function checksumOf(bytes: Buffer): Buffer {
  return createHash("sha256").update(bytes).digest();
}

function parseSlot(slot: Buffer): { number: number; text: string } | undefined {
  if (slot.length < AT.body) return undefined;
  const end = AT.body + slot.readUInt32LE(AT.length);
  if (!checksumOf(slot.subarray(AT.number, end)).equals(slot.subarray(0, AT.number))) return undefined;
  return { number: slot.readUInt32LE(AT.number), text: inflateSync(slot.subarray(AT.body, end)).toString() };
}

/** What was written last, if anything was. It changes nothing. */
export function readReserve(file: string): { number: number; text: string } | undefined {
  try {
    const bytes = readFileSync(file);
    const slots = [0, SLOT_BYTES].flatMap((at) => parseSlot(bytes.subarray(at, at + SLOT_BYTES)) ?? []);
    return slots.sort((a, b) => b.number - a.number)[0];
  } catch {
    return undefined;
  }
}

/**
 * A file that is allocated in advance and holds one text, for use when the disk is full. It is overwritten in place,
 * so it needs no new block. Freeing space on demand would not do, since whatever is filling the disk could take it.
 */
export class Reserve {
  readonly #file: string;
  #number = 0;
  #text = "";

  constructor(file: string) {
    this.#file = file;
    const newest = readReserve(file);
    if (newest) [this.#number, this.#text] = [newest.number, newest.text];
    this.ensure();
  }

  /** What was written last, or "". */
  get text(): string {
    return this.#text;
  }

  /** Creates the file at its full size, if it is missing and the disk has room. */
  ensure(): void {
    try {
      if (statSync(this.#file, { throwIfNoEntry: false })?.size === 2 * SLOT_BYTES) return;
      this.#text = "";
      rmSync(this.#file, { force: true, recursive: true });
      try {
        writeFileSync(this.#file, Buffer.alloc(2 * SLOT_BYTES), { mode: 0o600 });
      } catch {
        rmSync(this.#file, { force: true });
      }
    } catch {
      // `write` says that there is no room, if it comes to be needed.
    }
  }

  /** Returns whether the text was written. A copy-on-write file system may have no room even for this. */
  write(text: string, synced: boolean): boolean {
    if (text === this.#text) return true;
    const body = deflateSync(text, { level: 1 });
    const slot = Buffer.concat([Buffer.alloc(AT.body), body]);
    if (slot.length > SLOT_BYTES) return false;
    const number = this.#number + 1;
    slot.writeUInt32LE(number, AT.number);
    slot.writeUInt32LE(body.length, AT.length);
    checksumOf(slot.subarray(AT.number)).copy(slot);
    try {
      const fd = openSync(this.#file, "r+");
      try {
        if (writeSync(fd, slot, 0, slot.length, (number % 2) * SLOT_BYTES) < slot.length) return false;
        if (synced) fdatasyncSync(fd);
      } finally {
        closeSync(fd);
      }
    } catch {
      return false;
    }
    [this.#number, this.#text] = [number, text];
    return true;
  }
}
