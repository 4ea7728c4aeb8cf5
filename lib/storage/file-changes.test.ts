import { appendFileSync, renameSync, rmSync, truncateSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, onTestFinished, test } from "vitest";
import { scratchFolder } from "../../test/support/folders.ts";
import { FileChanges, TRUSTED_MS } from "./file-changes.ts";

function watched() {
  const file = join(scratchFolder(), "file");
  writeFileSync(file, "text");
  const changes = new FileChanges(() => [file]);
  onTestFinished(() => changes.close());
  return { file, changes };
}

describe.runIf(process.platform === "linux")("where files can be watched", () => {
  test("an untouched file is worth a look only at first, and now and then", () => {
    const { changes } = watched();
    expect([0, 1000, TRUSTED_MS - 1, TRUSTED_MS].map((nowMs) => changes.take(nowMs))).toEqual([
      true,
      false,
      false,
      true,
    ]);
  });

  test.each([
    ["written", (file) => appendFileSync(file, "more")],
    ["emptied", (file) => truncateSync(file)],
    ["removed", (file) => rmSync(file)],
    ["moved", (file) => renameSync(file, `${file}.old`)],
    [
      "replaced",
      (file) => {
        writeFileSync(`${file}.new`, "other");
        renameSync(`${file}.new`, file);
      },
    ],
  ])("a file that is %s is worth a look", async (_, change) => {
    const { file, changes } = watched();
    changes.take(0);
    await new Promise((resolve) => {
      changes.onChange = () => resolve(undefined);
      change(file);
    });
    expect(changes.take(1)).toBe(true);
  });
});

test("a file that cannot be watched is always worth a look", () => {
  const { file, changes } = watched();
  rmSync(file);
  expect([changes.take(0), changes.take(1), changes.isWatching]).toEqual([true, true, false]);
});
