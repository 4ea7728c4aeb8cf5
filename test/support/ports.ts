import { randomInt } from "node:crypto";
import { createServer } from "node:net";
import { onTestFinished } from "vitest";

const BLOCK = 40;

function listen(port) {
  return new Promise((resolve) => {
    const server = createServer();
    server.once("error", () => resolve(undefined)).listen(port, "127.0.0.1", () => resolve(server));
  });
}

const close = (server) => new Promise((resolve) => server.close(resolve));

/**
 * Reserves a block of ports for this test, below the range that the kernel hands out, and returns its
 * first. An instance takes up to base + 14; base + 20 to base + 38 are for the test's own programs.
 * A listener on the last port keeps other tests away.
 */
export async function reservePorts() {
  for (;;) {
    const base = 12_000 + randomInt(500) * BLOCK;
    const guard = await listen(base + BLOCK - 1);
    if (!guard) continue;
    const probes = await Promise.all(Array.from({ length: BLOCK - 1 }, (_, offset) => listen(base + offset)));
    await Promise.all(probes.filter(Boolean).map(close));
    if (probes.every(Boolean)) {
      onTestFinished(() => close(guard));
      return base;
    }
    await close(guard);
  }
}
