import { keepOpen } from "../../lib/client/retry.ts";

/** A browser opens six HTTP/1.1 connections to a host, for all its tabs. Two are left for calls. */
const STREAM_SLOTS = 4;
const RETRY_MS = 1000;

type Read = (follow: boolean) => Promise<void>;

async function readOnce(read: Read): Promise<void> {
  // Locks exist only on loopback and over TLS.
  if (!navigator.locks) return read(true);
  for (let slot = 0; slot < STREAM_SLOTS; slot++) {
    const hadSlot = await navigator.locks.request(`stream-${slot}`, { ifAvailable: true }, async (lock) => {
      if (lock) await read(true);
      return lock !== null;
    });
    if (hadSlot) return;
  }
  return read(false);
}

/**
 * Runs `read` again whenever it ends, until the signal fires. It is told to follow while a connection
 * can be spared, and otherwise to read what there is and end, which makes it a poll.
 */
export function keepReading(
  signal: AbortSignal,
  read: Read,
  onError: (error: unknown) => void,
): Promise<void> {
  return keepOpen(signal, () => readOnce(read), onError, { minMs: RETRY_MS, maxMs: RETRY_MS });
}

/** Gathers calls into one, at most every `gapMs`, so that a flood costs a few renders a second. */
export function throttled(action: () => void, gapMs: number): () => void {
  let due = false;
  return () => {
    if (due) return;
    due = true;
    setTimeout(() => {
      due = false;
      action();
    }, gapMs);
  };
}
