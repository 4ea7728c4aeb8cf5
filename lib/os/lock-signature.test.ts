import { closeSync, openSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { scratchFolder } from "../../test/support/folders.ts";
import { loadOperatingSystem } from "./load.ts";
import { isSeenLocked, signLock } from "./lock-signature.ts";

test.skipIf(process.platform !== "linux")(
  "a signature counts only while its signer holds that lock",
  async () => {
    const os = await loadOperatingSystem();
    const folder = scratchFolder();
    const [file, other] = [join(folder, "lock"), join(folder, "other")];
    expect(isSeenLocked(file)).toBe(false);

    const lock = os.lock(file);
    expect(isSeenLocked(file)).toBe(false);
    // Each supervisor signs through the same open file.
    for (const _ of [1, 2]) {
      signLock(lock);
      expect(isSeenLocked(file)).toBe(true);
    }

    // The folder was copied, with its lock file.
    writeFileSync(other, `${process.pid} ${lock}\n`);
    expect(isSeenLocked(other)).toBe(false);

    closeSync(lock);
    expect(isSeenLocked(file)).toBe(false);

    const unlocked = openSync(file, "a");
    signLock(unlocked);
    expect(isSeenLocked(file)).toBe(false);
    closeSync(unlocked);
  },
);
