// The names of keys, and what an xterm sends for each.

/** The last letter of the sequence, for the keys that have a second form in application mode. */
const CURSOR_KEYS: Readonly<Record<string, string>> = {
  up: "A",
  down: "B",
  right: "C",
  left: "D",
  home: "H",
  end: "F",
};
const FIRST_FUNCTION_KEYS: Readonly<Record<string, string>> = { f1: "P", f2: "Q", f3: "R", f4: "S" };
const NUMBERED_KEYS: Readonly<Record<string, number>> = {
  ...{ insert: 2, delete: 3, pageup: 5, pagedown: 6 },
  ...{ f5: 15, f6: 17, f7: 18, f8: 19, f9: 20, f10: 21, f11: 23, f12: 24 },
};
const CHARACTER_KEYS: Readonly<Record<string, string>> = {
  enter: "\r",
  tab: "\t",
  escape: "\x1b",
  esc: "\x1b",
  space: " ",
  backspace: "\x7f",
};

export const KEY_NAMES =
  "Enter, Tab, Escape, Space, Backspace, Delete, Insert, Up, Down, Left, Right, Home, End, PageUp, PageDown, F1 to F12, or one character, with C- before it for Ctrl, M- for Alt or S- for Shift";

function lookUp<T>(table: Readonly<Record<string, T>>, name: string): T | undefined {
  return Object.hasOwn(table, name) ? table[name] : undefined;
}

function withControl(character: string): string | undefined {
  if (/^[@-_a-z ]$/.test(character)) return String.fromCharCode(character.charCodeAt(0) & 0x1f);
  return lookUp({ "?": "\x7f", "/": "\x1f" }, character);
}

function withShift(character: string): string | undefined {
  if (character === "\t") return "\x1b[Z";
  const capital = character.toUpperCase();
  return /^\p{L}$/u.test(capital) ? capital : undefined;
}

/** What a key such as "C-c" or "Up" sends. Undefined if there is no such key, or a terminal cannot send it. */
export function sequenceOf(key: string, hasApplicationCursorKeys = false): string | undefined {
  const [, prefixes = "", base = ""] = /^((?:[CMS]-){0,3})(.+)$/isu.exec(key) ?? [];
  const [shift, alt, control] = ["S", "M", "C"].map((letter) => prefixes.toUpperCase().includes(letter));
  const modifiers = 1 + (shift ? 1 : 0) + (alt ? 2 : 0) + (control ? 4 : 0);
  const name = base.toLowerCase();

  const letter = lookUp(CURSOR_KEYS, name) ?? lookUp(FIRST_FUNCTION_KEYS, name);
  if (letter && modifiers > 1) return `\x1b[1;${modifiers}${letter}`;
  if (letter) return `\x1b${hasApplicationCursorKeys || name in FIRST_FUNCTION_KEYS ? "O" : "["}${letter}`;
  const number = lookUp(NUMBERED_KEYS, name);
  if (number) return `\x1b[${number}${modifiers > 1 ? `;${modifiers}` : ""}~`;

  let sent = lookUp(CHARACTER_KEYS, name) ?? ([...base].length === 1 ? base : undefined);
  if (sent && shift) sent = withShift(sent);
  if (sent && control) sent = withControl(sent);
  return sent && alt ? `\x1b${sent}` : sent;
}
