import { expect, test } from "vitest";
import { Emulator } from "./emulator.ts";
import { Transcript } from "./transcript.ts";
import { createXterm } from "./xterm.ts";

function rig() {
  const emulator = new Emulator(createXterm, { columns: 20, rows: 6 });
  let [nowMs, log] = [0, ""];
  const transcript = new Transcript(emulator, () => nowMs);
  return {
    transcript,
    emulator,
    /** Writes the text as a terminal's driver would, and then lets some time pass. */
    write(text, thenMs = 0) {
      emulator.write(text.replaceAll("\n", "\r\n"));
      for (const endMs = nowMs + thenMs; nowMs < endMs; nowMs += 250) transcript.settle();
    },
    lines() {
      log += transcript.take();
      return log.split("\n").slice(0, -1);
    },
  };
}

const numbered = (count, word = "line") => Array.from({ length: count }, (_, at) => `${word} ${at}`);
/** Erases the lines of the last frame, as libraries for inline interfaces do. */
const erase = (lines) => `${"\x1b[2K\x1b[1A".repeat(lines)}\x1b[2K\x1b[G`;

test("ordinary lines are logged as they end, each once, whole and without styles", () => {
  const { write, lines } = rig();
  const all = [
    "same",
    "same",
    "",
    "x".repeat(20),
    "y".repeat(55),
    "z".repeat(30_000),
    "日本語".repeat(9),
    ...numbered(3000),
  ];
  write("\x1b[H\x1b[2J");
  for (const [at, line] of all.entries()) {
    write(`\x1b[32m${line}\x1b[0m\n`);
    if (at < 10) expect(lines()).toEqual(all.slice(0, at + 1));
  }
  write("", 70_000);
  expect(lines()).toEqual(all);
});

test("a spinner or a line that is being edited leaves only its last state", () => {
  const { write, lines, transcript } = rig();
  for (let percent = 0; percent <= 100; percent++) write(`\r${percent}%`, 2000);
  write("\n>>> pritn\b\bnt(1)\n1\n>>> ", 5000);
  expect(lines()).toEqual(["100%", ">>> print(1)", "1"]);
  expect(transcript.rest).toEqual([">>>"]);
});

test("a program that redraws its whole screen for an hour logs a few frames", () => {
  const { write, lines } = rig();
  for (let frame = 0; frame < 1200; frame++)
    write(
      `\x1b[H${numbered(5, `at ${frame}:`)
        .map((line) => `${line}\x1b[K\n`)
        .join("")}`,
      3000,
    );
  expect(lines()).toEqual([...numbered(5, "at 0:"), ...numbered(5, "at 1:")]);
});

test.each([250, 2000])(
  "lines above a live area are logged once and in order, with %i ms between them",
  (gapMs) => {
    const { write, lines } = rig();
    write("working 0\n[ prompt ]\n");
    for (const [at, line] of numbered(30).entries()) {
      write(`${erase(2)}${line}\nworking ${at}\n[ prompt ]\n`);
      for (let spin = 0; spin < gapMs / 250; spin++)
        write(`${erase(2)}working ${at}.${spin}\n[ prompt ]\n`, 250);
    }
    write(`${erase(2)}done\n`, 5000);
    expect(lines()).toEqual(["working 0", "[ prompt ]", ...numbered(30), "done"]);
  },
);

test("output that is written again after the terminal is cleared is not logged again", () => {
  const { write, lines } = rig();
  for (let count = 20; count <= 40; count++)
    write(`\x1b[2J\x1b[3J\x1b[H${numbered(count).join("\n")}\n`, 250);
  write("", 2000);
  expect(lines()).toEqual(numbered(40));
});

test("after `clear` in a shell, lines are still logged within moments", () => {
  const { write, lines, transcript } = rig();
  for (const line of numbered(6)) {
    transcript.onEnter();
    write(`\x1b[H\x1b[2J${line}\n`, 1500);
    expect(lines().at(-1)).toBe(line);
  }
});

test("a full-screen program logs each text that stays, once, and its screen is what is left if it ends there", () => {
  const { write, lines, transcript } = rig();
  const draw = (rows, thenMs) => write(`\x1b[H\x1b[2J${rows.join("\n")}`, thenMs);
  write(`before\n\x1b[?1049h${numbered(50).join("\n")}`);
  for (let count = 1; count <= 8; count++)
    draw([...numbered(count, "said").slice(-3), "------", `${count}s of work`], 3000);
  expect(lines().filter((line) => !line.endsWith("work"))).toEqual(["before", ...numbered(8, "said")]);
  const logged = lines().length;
  for (let second = 9; second < 100; second++)
    draw([...numbered(8, "said").slice(-3), "------", `${second}s of work`], 2000);
  draw(["panic"]);
  expect([lines().length, transcript.rest]).toEqual([logged, ["panic"]]);
  write("\x1b[?1049lafter\n");
  expect([lines().at(-1), transcript.rest]).toEqual(["after", []]);
});

test("a full-screen program that shows new words all the time has a budget", () => {
  const { write, lines } = rig();
  write("\x1b[?1049h");
  const wordOf = (number) => String(number).replace(/\d/g, (digit) => "abcdefghij"[digit]);
  for (let frame = 0; frame < 300; frame++)
    write(`\x1b[H\x1b[2J${[0, 1, 2, 3, 4].map((row) => wordOf(frame * 5 + row)).join("\n")}`, 2000);
  expect(lines()).toHaveLength(200 + 600 / 5 - 1);
});

test("a resize or a reset repeats no line and loses none", () => {
  const { write, lines, transcript, emulator } = rig();
  const all = numbered(8, "a rather long line");
  write(`${all.join("\n")}\n`);
  transcript.around(() => emulator.resize({ columns: 10, rows: 4 }));
  write("narrow\n", 2000);
  transcript.around(() => emulator.resize({ columns: 40, rows: 12 }));
  write("wide\n", 2000);
  write("\x1bcreset\n", 2000);
  expect(lines()).toEqual([...all, "narrow", "wide", "reset"]);
});
