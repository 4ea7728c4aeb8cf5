import { expect, test } from "vitest";
import { parseEnvFile } from "./env-file.ts";

test("it reads the forms that people write", () => {
  const text = String.raw`
# a comment
PLAIN=one two
  export SPACED = value  # a note
EMPTY=
BLANK= # nothing
HASH=a#b'#c
COLOUR=#fff
DOLLAR=pa$$word
SINGLE='as \n written # here'
DOUBLE="tab\t\"quoted\" C:\dir" # a note
LINES="first
second"
EQUALS=a=b
PLAIN=later`;
  expect(parseEnvFile(text)).toEqual({
    PLAIN: "later",
    SPACED: "value",
    EMPTY: "",
    BLANK: "",
    HASH: "a#b'#c",
    COLOUR: "#fff",
    DOLLAR: "pa$$word",
    SINGLE: "as \\n written # here",
    DOUBLE: 'tab\t"quoted" C:\\dir',
    LINES: "first\nsecond",
    EQUALS: "a=b",
  });
});

test.each(["secret", 'A="secret', "A='secret'tail", "A B=secret", "A: secret"])(
  "%s is refused by its line, without its text",
  (line) => {
    expect(() => parseEnvFile(`OK=1\n${line}\n`)).toThrow(/^line 2 is not NAME=value(?!.*secret)/);
  },
);
