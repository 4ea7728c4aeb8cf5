import { expect, test } from "vitest";
import { inPalette } from "./palette.ts";

test("24-bit colours become the nearest of the palette, and all else stays", () => {
  expect(inPalette("\x1b[0;1;38;2;255;0;0;48;2;40;40;42m;38;2;1;2;3\x1b[0;38;5;38;48;2;0;0;0m")).toBe(
    "\x1b[0;1;38;5;196;48;5;235m;38;2;1;2;3\x1b[0;38;5;38;48;5;16m",
  );
});
