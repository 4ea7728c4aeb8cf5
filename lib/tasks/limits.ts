import { formatSize } from "../config/units.ts";

/** The largest payload, and the largest result. */
export const MAX_DATA_BYTES = 4 * 1024 * 1024;
/** A batch is closed once it holds this much, so that with its last item it still fits one message. */
export const BATCH_BYTES = 4 * 1024 * 1024;
/** The most tasks that one call may submit or wait for. */
export const MAX_TASKS_PER_CALL = 10_000;
/** The longest task name, idempotency key, request id or worker id. */
export const MAX_NAME_CHARACTERS = 256;
export const MAX_PROGRESS_CHARACTERS = 256;
export const MAX_MESSAGE_CHARACTERS = 4096;
export const MAX_STACK_CHARACTERS = 16_384;

export function tooLarge(what: string, bytes: number): string {
  return `${what} is ${bytes} bytes, and the limit is ${formatSize(MAX_DATA_BYTES)} (${MAX_DATA_BYTES} bytes); pass a file's path or a URL instead`;
}

/** Cuts text without leaving half a character, which protobuf cannot carry. */
export function clip(text: string, characters: number): string {
  return (text.length > characters ? `${text.slice(0, characters - 1)}…` : text).toWellFormed();
}

/** How many of the first items make one batch: at least one, if there is one. */
export function batchLength<T>(items: Iterable<T>, bytesOf: (item: T) => number, most: number): number {
  let length = 0;
  let bytes = 0;
  for (const item of items) {
    if (length >= most || bytes >= BATCH_BYTES) break;
    bytes += bytesOf(item);
    length += 1;
  }
  return length;
}
