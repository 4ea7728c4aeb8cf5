import { rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { scratchFolder } from "../../test/support/folders.ts";
import { withHeldModules } from "./held-modules.ts";

test("a held module is loaded once and as it was, and a missing one fails only when it is needed", () => {
  const folder = scratchFolder();
  const file = join(folder, "part.cjs");
  writeFileSync(file, 'exports.other = require("other");');
  const load = withHeldModules((name) => `the ${name}`, folder, ["./part.cjs", "./missing.cjs"]);
  rmSync(file);
  writeFileSync(file, "exports.isNewer = true;");
  expect(load("./part.cjs")).toEqual({ other: "the other" });
  expect(load("./part.cjs")).toBe(load("./part.cjs"));
  expect(load("node:fs")).toBe("the node:fs");
  expect(() => load("./missing.cjs")).toThrow("ENOENT");
});
