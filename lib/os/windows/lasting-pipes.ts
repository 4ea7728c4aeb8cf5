import { createHash } from "node:crypto";
import { openSync } from "node:fs";
import { devNull } from "node:os";
import type { Pipe } from "../os.ts";
import type { Api } from "./api.ts";
import type { HandleStore } from "./handle-store.ts";
import { openPipe } from "./pipes.ts";

/** The name in the store of the pipe that a caller calls this. */
export function pipeKey(name: string): string {
  return `pipe ${createHash("sha256").update(name).digest("base64")}`;
}

/**
 * Opens a pipe whose near end stays open, with all that it holds, from one supervisor to the next. If the last
 * supervisor left one under this key, it is that one. `wrap` makes the reader or the writer.
 *
 * An inherited pipe is still bound to the completion port of the supervisor that made it. libuv notices that, and
 * waits on an event instead.
 */
export function openLastingPipe<Opened extends Pipe<{ close(): void }>>(
  api: Api,
  store: HandleStore,
  { key, use }: { key: string; use: "input" | "output" },
  wrap: (ends: Pipe<number>) => Opened,
): Opened {
  const [inherited] = store.take(key);
  // An adopted child has its end already, so the caller gets only something to close.
  const ends = inherited
    ? { ours: api.descriptorFor(inherited.handle), theirs: openSync(devNull, "r") }
    : openPipe(api, use);
  const release = inherited?.release ?? store.keep(key, api.handleOf(ends.ours));
  const opened = wrap(ends);
  const close = (): void => {
    release();
    opened.ours.close();
  };
  return { ...opened, ours: { ...opened.ours, close } };
}
