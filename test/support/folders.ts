import { mkdtempSync, realpathSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { onTestFinished } from "vitest";

/** Windows keeps a file that is still open, as a database is until its statements have been collected. */
export function removeFolder(folder) {
  try {
    rmSync(folder, { recursive: true });
  } catch (error) {
    if (process.platform !== "win32") throw error;
  }
}

/** An empty folder that lasts as long as the test. */
export function scratchFolder() {
  const folder = realpathSync(mkdtempSync(join(tmpdir(), "heartwood-test-")));
  onTestFinished(() => removeFolder(folder));
  return folder;
}
