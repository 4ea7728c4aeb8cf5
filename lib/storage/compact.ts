import { connect, type Database, pragma } from "./database.ts";
import { headerOf, isDatabaseHeader, sizeOf } from "./headers.ts";

const LEAST_WASTE = { bytes: 256 * 1024, share: 0.1 } as const;
/** More would hold up a shutdown for seconds. */
const MOST_CONTENT_BYTES = 256 * 1024 ** 2;

/** Leaves the database whole without its log, and no larger than its content needs. */
export function compact(database: Database): void {
  try {
    database.exec("PRAGMA wal_checkpoint(TRUNCATE)");
    const pageBytes = pragma(database, "page_size");
    const bytes = pragma(database, "page_count") * pageBytes;
    const wasted = pragma(database, "freelist_count") * pageBytes;
    const isWorthIt = wasted >= Math.max(LEAST_WASTE.bytes, bytes * LEAST_WASTE.share);
    if (isWorthIt && bytes - wasted <= MOST_CONTENT_BYTES)
      database.exec("VACUUM; PRAGMA wal_checkpoint(TRUNCATE)");
  } catch {
    // The disk is full or the file is damaged. The log stays, and the next start deals with both.
  }
}

/** The same for the database of a process that was killed. */
export function compactFile(file: string): void {
  if (sizeOf(`${file}-wal`) === 0 || !isDatabaseHeader(headerOf(file))) return;
  const database = connect(file);
  compact(database);
  database.close();
}
