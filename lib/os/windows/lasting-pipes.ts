import { createHash } from "node:crypto";
import { openSync } from "node:fs";
import { devNull } from "node:os";
import type { Pipe } from "../os.ts";
import type { Api } from "./api.ts";
import type { HandleStore } from "./handle-store.ts";
import { openPipe } from "./pipes.ts";

/**
 * Opens a pipe whose near end stays open, with all that it holds, from one supervisor to the next. If the last
 * supervisor left one of this name, it is that one. `wrap` makes the reader or the writer.
 *
 * An inherited pipe is still bound to the completion port of the supervisor that made it. libuv notices that, and
 * waits on an event instead.
 */
export function openLastingPipe<End extends { close(): void }>(
  api: Api,
  store: HandleStore,
  { name, use }: { name: string; use: "input" | "output" },
  wrap: (ends: Pipe<number>) => Pipe<End>,
): Pipe<End> {
  const key = `pipe ${createHash("sha256").update(name).digest("base64")}`;
  const [inherited] = store.take(key);
  // An adopted child has its end already, so the caller gets only something to close.
  const ends = inherited
    ? { ours: api.descriptorFor(inherited.handle), theirs: openSync(devNull, "r") }
    : openPipe(api, use);
  const release = inherited?.release ?? store.keep(key, api.handleOf(ends.ours));
  const { ours, theirs } = wrap(ends);
  const close = (): void => {
    release();
    ours.close();
  };
  return { ours: { ...ours, close }, theirs };
}
