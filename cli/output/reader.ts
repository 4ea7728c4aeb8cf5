import { fstatSync } from "node:fs";
import { EXIT } from "../exit.ts";

const POLL_MS = 500;

/**
 * For a command that follows. A closed pipe shows at the next write, which may be hours away, and until then
 * `heartwood logs -f | grep -m1 ready` would not return. So this asks the pipe.
 */
export function exitWithReader(): void {
  if (process.platform === "win32") return;
  const stdout = fstatSync(process.stdout.fd);
  if (!stdout.isFIFO() && !stdout.isSocket()) return;
  setTimeout(async () => {
    const isClosed = (await import("../../lib/os/closed-pipe.ts")).closedPipeProbe(process.stdout.fd);
    setInterval(() => isClosed() && process.exit(EXIT.done), POLL_MS).unref();
  }, POLL_MS).unref();
}
