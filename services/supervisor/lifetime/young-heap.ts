import { getHeapSpaceStatistics } from "node:v8";

const SMALL_BYTES = 4 * 1024 ** 2;

/**
 * Lets V8 give back a young heap that has grown in a burst of work. V8 does that only in a collection that follows a
 * quiet time, and at rest the next collection may be minutes away. Call it every few seconds.
 */
export function shrinkYoungHeap(): void {
  const young = getHeapSpaceStatistics().find(({ space_name }) => space_name === "new_space");
  if (young && young.space_size > SMALL_BYTES) globalThis.gc?.({ type: "minor" });
}
