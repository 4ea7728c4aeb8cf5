import { rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { scratchFolder } from "../test/support/folders.ts";
import { holdModule } from "./held-module.ts";

test("a held module is loaded once, also after its file has been removed", () => {
  const file = join(scratchFolder(), "part.cjs");
  writeFileSync(file, 'module.exports = { name: require("node:path").basename(module.filename) };');
  const load = holdModule(file);
  rmSync(file);
  expect(load()).toEqual({ name: "part.cjs" });
  expect(load()).toBe(load());
});
