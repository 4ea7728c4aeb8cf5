// A child's log files as a reader finds them, which rotation may rename or remove while it reads.
import { closeSync, fstatSync, openSync, readSync, statSync } from "node:fs";
import { dirname } from "node:path";
import { attempt } from "../../../lib/errors.ts";
import { namesIn, rotatedName, rotatedSequences } from "./files.ts";

/** A file as it was when the read began. It may have been rotated since, so it has two possible names. */
export interface Segment {
  readonly names: readonly string[];
  /** Too large for a number on Windows. */
  readonly inode: bigint;
  readonly sizeBytes: number;
}

function segmentsOf(file: string, names: readonly string[]): Segment[] {
  const sequences = rotatedSequences(file, names);
  const all = [
    ...sequences.map((sequence) => [rotatedName(file, sequence)]),
    [file, rotatedName(file, (sequences.at(-1) ?? 0) + 1)],
  ];
  return all.flatMap((names) => {
    // One log that cannot be reached must not hide the others. `status` warns of it.
    const stats = attempt(() => statSync(names[0] ?? file, { throwIfNoEntry: false, bigint: true }));
    return stats?.isFile() ? [{ names, inode: stats.ino, sizeBytes: Number(stats.size) }] : [];
  });
}

/** As `readBytes`, in latin1. */
export function readBlock(segment: Segment, start: number, end: number): string {
  return readBytes(segment, start, end).toString("latin1");
}

/** Empty if rotation has removed the file. Given `scratch`, the result is a part of that. */
export function readBytes(segment: Segment, start: number, end: number, scratch?: Buffer): Buffer {
  for (const name of segment.names) {
    const fd = attempt(() => openSync(name, "r"));
    if (fd === undefined) continue;
    try {
      if (fstatSync(fd, { bigint: true }).ino !== segment.inode) continue;
      const block = scratch ?? Buffer.allocUnsafe(end - start);
      return block.subarray(0, readSync(fd, block, 0, end - start, start));
    } finally {
      closeSync(fd);
    }
  }
  return Buffer.alloc(0);
}

/** Each child's files, oldest first. `files` maps paths to log files. */
export function segmentsByPath(files: ReadonlyMap<string, string>): [string, Segment[]][] {
  const listings = new Map<string, string[]>();
  return [...files].map(([path, file]) => {
    const names = listings.get(dirname(file)) ?? namesIn(dirname(file));
    listings.set(dirname(file), names);
    return [path, segmentsOf(file, names)];
  });
}
