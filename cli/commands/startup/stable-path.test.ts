import { symlinkSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { scratchFolder } from "../../../test/support/folders.ts";
import { stablePath } from "./stable-path.ts";

test.skipIf(process.platform === "win32")(
  "a package manager's link is named in place of the version that it leads to",
  () => {
    const folder = scratchFolder();
    const [current, other, link] = ["22.1", "20.9", "node"].map((name) => join(folder, name));
    for (const file of [current, other]) writeFileSync(file, "");
    symlinkSync(current, link);
    expect([current, other].map((file) => stablePath(file, "node", [folder]))).toEqual([link, other]);
  },
);
