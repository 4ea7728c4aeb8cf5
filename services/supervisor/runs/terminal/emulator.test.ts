import fc from "fast-check";
import { expect, test } from "vitest";
import { maskOf } from "../../../../lib/mask.ts";
import { Emulator, HISTORY_ROWS } from "./emulator.ts";
import { Painter } from "./painter.ts";
import { styledAt, textAt } from "./rows.ts";
import { snapshotOf } from "./snapshot.ts";
import { createXterm } from "./xterm.ts";

function emulatorOf(output = "", size = { columns: 20, rows: 5 }) {
  const emulator = new Emulator(createXterm, size);
  emulator.write(output);
  return emulator;
}

const rowsOf = ({ screen, size }) =>
  Array.from({ length: size.rows }, (_, row) => textAt(screen, row).trimEnd());
const looksOf = ({ screen, size }) => ({
  rows: Array.from({ length: size.rows }, (_, row) => styledAt(screen, row, size.columns).trimEnd()),
  cursor: [screen.cursorY, Math.min(screen.cursorX, size.columns - 1)],
});

const PIECES = [
  ...["word ", "a line that is longer than a row", "日本語", "🙂", "e\u0301", "\r\n", "\r", "\b", "\t"],
  ...["0m", "1;31m", "38;5;200m", "48;2;1;2;3m", "38:2::9:8:7m", "7m", "22m", "39m"].map(
    (rest) => `\x1b[${rest}`,
  ),
  ...["H", "3;7H", "2A", "K", "2J", "L", "2;4r", "r", "?25l", "?1h", "?2004h", "?1002h"].map(
    (rest) => `\x1b[${rest}`,
  ),
];
const output = fc
  .array(fc.constantFrom(...PIECES), { maxLength: 40, size: "max" })
  .map((all) => all.join(""));

test("queries are answered at once, and once, however the output is cut", () => {
  const emulator = emulatorOf();
  const answers = [..."ab\x1b[6n\x1b[c\x1b]11;?\x07\x1b[18t"].map((character) => emulator.write(character));
  expect(answers.filter(Boolean)).toEqual([
    "\x1b[1;3R",
    "\x1b[?1;2c",
    "\x1b]11;rgb:0000/0000/0000\x1b\\",
    "\x1b[8;5;20t",
  ]);
});

test("emoji and Chinese characters take two columns, and accents none", () => {
  expect(emulatorOf("🙂日e\u0301✻").screen.cursorX).toBe(6);
});

test("huge counts, endless accents and endless output cost bounded work and memory", () => {
  const emulator = emulatorOf(
    `x${[..."bSTLMIZ"].map((final) => `\x1b[2000000000${final}\x9b2000000000${final}`).join("")}`,
  );
  emulator.write(`\x1b[He${"\u0301".repeat(500)}`);
  expect(emulator.screen.getLine(emulator.screen.baseY).getCell(0).getChars()).toHaveLength(9);
  emulator.write("line\r\n".repeat(5000));
  expect(emulator.screen.length).toBe(HISTORY_ROWS + 5);
  expect(rowsOf(emulatorOf("a\r\nb\r\nc\x1b[2H\x1b[9999M"))).toEqual(["a", "", "", "", ""]);
});

test("a watcher's terminal comes to look the same, frame by frame", () => {
  fc.assert(
    fc.property(fc.array(output, { maxLength: 4 }), (outputs) => {
      const [child, watcher] = [emulatorOf(), emulatorOf("what was there")];
      const painter = new Painter(child, { types: true });
      for (const text of outputs) {
        child.write(text);
        watcher.write(painter.next());
        expect(looksOf(watcher)).toEqual(looksOf(child));
        expect([...watcher.modes].sort()).toEqual([...child.modes].sort());
        expect(painter.next()).toBe("");
      }
    }),
    { seed: 1 },
  );
});

test("a watcher gets no query, clipboard, title or link, and one who only watches no input modes", () => {
  const child = emulatorOf(
    "\x1b]52;c;c3RvbGVu\x07\x1b]0;title\x07\x1b]8;;http://example.org\x07link\x1b]8;;\x07\x1b[6n\x1bP$qm\x1b\\\x1b[?1003h\x9d52;c;eA==\x9c!",
  );
  expect(new Painter(child, { types: false }).next()).toBe(
    "\x1b[?25l\x1b[?7l\x1b[0m\x1b[H\x1b[2J\x1b[1H\x1b[2Klink!\x1b[?7h\x1b[1;6H\x1b[?25h",
  );
});

test("a smaller watcher sees the rows around the cursor, cut at its edge", () => {
  const size = { columns: 10, rows: 2 };
  const child = emulatorOf("one\r\ntwo\r\nthree and 日本\r\n>");
  expect(rowsOf(emulatorOf(new Painter(child, { size, types: false }).next(), size))).toEqual([
    "three and",
    ">",
  ]);
});

test.each([
  ["in colours", "key=sk-01234\x1b[31m56789abc", ["key=${KEY}"]],
  ["wrapped", "the key is then sk-0123456789abc.", ["the key is then ${KE", "Y}."]],
  ["broken by the program", "the key is then sk-0\x1b[2H123456789abc", ["the key is then ${KE", "Y}"]],
  ["partly scrolled off", "the key is then sk-0123456789abc\r\n\n\n\n", ["Y}"]],
])("a secret is masked: %s", (_, text, shown) => {
  const painter = new Painter(emulatorOf(text), {
    types: false,
    mask: maskOf({ "sk-0123456789abc": "KEY" }),
  });
  expect(rowsOf(emulatorOf(painter.next())).filter(Boolean)).toEqual(shown);
});

test("a snapshot restores the screen, and later output has the same effect on both", () => {
  const between = fc.constantFrom("", "\x1b[0m\x1b[r\x1b[?1049h");
  fc.assert(
    fc.property(output, between, output, fc.nat(), (first, change, second, at) => {
      const rest = [...second];
      const original = emulatorOf(first + change + rest.splice(0, at % (rest.length + 1)).join(""));
      const restored = emulatorOf(snapshotOf(original));
      expect(looksOf(restored)).toEqual(looksOf(original));
      // An accent whose letter came before the snapshot gets a cell of its own.
      for (const each of [original, restored])
        each.write(rest.join("").replace(/^\u0301/, "") + (change && "\x1b[?1049l"));
      expect(looksOf(restored)).toEqual(looksOf(original));
      expect(restored.modes).toEqual(original.modes);
    }),
    {
      seed: 1,
      examples: [
        [`${"x".repeat(20)}\x1b[2J`, "", "word ", 0],
        [`${"\r\n".repeat(6)}\x1b[A\x1b[41m${"x".repeat(25)}`, "", "", 0],
      ],
    },
  );
});
