// What can be told of a SQLite file without SQLite, which would delete the log of a database that it finds empty.
import { closeSync, openSync, readSync, statSync } from "node:fs";

const DATABASE_MAGIC = "SQLite format 3\0";
/** The last bit says in which byte order the checksums are. */
const WAL_MAGIC = 0x377f0682;
const HEADER_BYTES = 32;
/** SQLite's default, which no service changes. */
export const PAGE_BYTES = 4096;

/** Zeros past its end. */
export function headerAt(fd: number): Buffer {
  const header = Buffer.alloc(HEADER_BYTES);
  readSync(fd, header, 0, HEADER_BYTES, 0);
  return header;
}

/** Zeros if there is no such file. Closing it drops this process's locks, so it is not for a database that is open. */
export function headerOf(file: string): Buffer {
  if (!statSync(file, { throwIfNoEntry: false })?.isFile()) return Buffer.alloc(HEADER_BYTES);
  const fd = openSync(file, "r");
  try {
    return headerAt(fd);
  } finally {
    closeSync(fd);
  }
}

export function isDatabaseHeader(header: Buffer): boolean {
  return header.toString("latin1").startsWith(DATABASE_MAGIC);
}

export function isWalHeader(header: Buffer): boolean {
  return (header.readUInt32BE(0) & ~1) === WAL_MAGIC;
}

/** The size that a database's header claims for the file. */
export function claimedBytes(header: Buffer): number {
  return header.readUInt16BE(16) * header.readUInt32BE(28);
}

export function sizeOf(file: string): number {
  return statSync(file, { throwIfNoEntry: false })?.size ?? 0;
}
