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

test.for([
  ["; a comment, for systemd\nA=1", "1"],
  ["B=2\n\ufeffA=1", "1"],
  ["A=C:\\new\\tools  ", "C:\\new\\tools"],
  ["A='C:\\new'", "C:\\new"],
  ['A="C:\\Program Files\\App"', "C:\\Program Files\\App"],
  ["A=-Xmx1g level=debug", "-Xmx1g level=debug"],
  ["A=a\u2028b", "a\u2028b"],
])("%j is read", ([text, value]) => {
  expect(parseEnvFile(text).A).toBe(value);
});

test.for([
  ['A="C:\\new\\secret"', "use single quotes"],
  ["A=“secret”", "curly quotes"],
  ["export A=secret B=2", "several variables"],
])("%s is ambiguous", ([line, cause]) => {
  expect(() => parseEnvFile(line)).toThrow(RegExp(`^line 1 (?!.*secret).*${cause}`));
});

test("every bad line is named, but not those that an open quote may hold", () => {
  expect(() => parseEnvFile('a\nB=1\nc d\nE="open\nstill open')).toThrow(
    /^line 1 [^;]*; line 3 [^;]*; line 4 [^;]*$/,
  );
});

test.for([
  ["A=/opt/bin:$PATH", "/opt/bin:/bin"],
  ["B=1\nA=${B}2$B", "121"],
  ["A=1\nA=$A$A", "11"],
  ['A="$PATH\\t\\$PATH \\\\$PATH"', "/bin\t$PATH \\/bin"],
  ["A='$PATH ${PATH}'", "$PATH ${PATH}"],
  ["A=pa$$PATH$ $1 $UNSET ${UNSET} ${PATH $PATHS", "pa$$PATH$ $1 $UNSET ${UNSET} ${PATH $PATHS"],
  ["A=$2b$10$abc", "$2b$10$abc"],
  ["A=$LATER\nLATER=1", "$LATER"],
  ["B=\nA=[$B] ${B:-empty} ${PATH:-no} ${UNSET:-no}", "[] empty /bin no"],
  ["A=${UNSET:-}|${UNSET:-$PATH/x}|${UNSET:-${PATH}}|${UNSET:-pa$$}", "|/bin/x|/bin|pa$$"],
  ['A="${UNSET:-a\\tb} \\${UNSET:-c}"', "a\tb ${UNSET:-c}"],
  ["A='${UNSET:-x}'", "${UNSET:-x}"],
  ["B='$PATH $&'\nA=$B", "$PATH $&"],
])("%j expands the names that are set or have a default, and no other $", ([text, value]) => {
  expect(parseEnvFile(text, (name, inFile) => inFile ?? (name === "PATH" ? "/bin" : undefined)).A).toBe(
    value,
  );
});

test("lines that double a value are refused", () => {
  expect(() => parseEnvFile(`A=1\n${"A=$A$A\n".repeat(60)}`)).toThrow("more than 4 MB");
});
