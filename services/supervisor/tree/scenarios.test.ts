import { readdirSync, readFileSync } from "node:fs";
import { fileURLToPath } from "node:url";
import { expect, test } from "vitest";
import { play } from "../../../test/simulation/transcript.ts";

const FOLDER = fileURLToPath(new URL("testdata/", import.meta.url));

test.each(readdirSync(FOLDER))("the tree does what %s says", async (name) => {
  await expect(play(readFileSync(FOLDER + name, "utf8"))).toMatchFileSnapshot(FOLDER + name);
});
