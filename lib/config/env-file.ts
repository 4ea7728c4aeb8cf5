import { CURLY_QUOTED, WINDOWS_PATH } from "./text.ts";

const MAX_LINES_NAMED = 10;
/** Lines that each name the one before twice would otherwise fill the memory. */
const MAX_EXPANDED_CHARACTERS = 4 * 1024 ** 2;
const NAME = /(export[ \t]+)?([A-Za-z_][\w.-]*)[ \t]*=[ \t]*/.source;
const QUOTED = /(?:"((?:[^"\\]|\\[\s\S])*)"|'([^']*)')[ \t]*(?:#.*)?/.source;
/** Here a "#" begins a comment only after a space. */
const BARE = /(?!["' \t])((?:[^\n]*?[^ \t\n])??)[ \t]*(?:(?<=[ \t])#.*)?/.source;
/** systemd's files also take ";" for a comment, and a file made of several keeps each one's byte-order mark. */
const BLANK = /[ \t]*(?:[#;].*)?(?:\n|$)|[ \t\ufeff]+/.source;
const ESCAPES: Readonly<Record<string, string>> = { n: "\n", r: "\r", t: "\t", '"': '"', "\\": "\\", $: "$" };
/** $$, $NAME, ${NAME} or ${NAME:-default}. A default may itself hold $NAME or ${NAME}. */
const REFERENCE = /\$\$|\$([A-Za-z_]\w*)|\$\{([A-Za-z_]\w*)(?::-((?:[^{}]|(?<=\$)\{\w+\})*))?\}/g;
const REFERENCE_OR_ESCAPE = new RegExp(`${REFERENCE.source}|\\\\[\\s\\S]`, "g");

/** Gives a variable's value, if it is set. `inFile` is the one that an earlier line gave it, and `written` the reference. */
export type Lookup = (name: string, inFile: string | undefined, written: string) => string | undefined;

/** Why a line that is well formed may not mean what it would be read as. */
function ambiguity([, exported, , doubleQuoted = "", , bare = ""]: RegExpExecArray): string | undefined {
  if (WINDOWS_PATH.test(doubleQuoted) && /\\[nrt]/.test(doubleQuoted))
    return "has a Windows path in double quotes, where \\n, \\r and \\t are escapes; use single quotes";
  if (CURLY_QUOTED.test(bare)) return "has curly quotes; use straight ones, around these if they are meant";
  if (exported && /[ \t][A-Za-z_]\w*=/.test(bare))
    return "seems to export several variables; give each its own line, or quote the value";
  return undefined;
}

/**
 * Reads NAME=value lines. Outside single quotes, a name that is set or has a default is expanded. Every other "$" stays,
 * since secrets often hold one.
 * Unlike the common dotenv readers it skips nothing in silence. An error gives the lines and never their text.
 */
export function parseEnvFile(text: string, lookUp: Lookup = (_, inFile) => inFile): Record<string, string> {
  const entries = new Map<string, string>();
  let expanded = 0;
  const expand = (template: string, pattern: RegExp): string =>
    template.replace(pattern, (whole, plain?: string, braced?: string, fallback?: string) => {
      const name = plain ?? braced;
      if (name === undefined) return (whole[0] === "\\" && ESCAPES[whole.slice(1)]) || whole;
      const value = lookUp(name, entries.get(name), whole);
      if (!value && fallback !== undefined) return expand(fallback, pattern);
      expanded += value?.length ?? 0;
      if (expanded > MAX_EXPANDED_CHARACTERS)
        throw new Error("the variables that it names come to more than 4 MB");
      return value ?? whole;
    });
  const reader = new RegExp(`${NAME}(?:${QUOTED}|${BARE})(?:\\n|$)|${BLANK}`, "y");
  const errors: string[] = [];
  for (let offset = 0; offset < text.length && errors.length < MAX_LINES_NAMED; offset = reader.lastIndex) {
    const match = reader.exec(text);
    const fault = match
      ? ambiguity(match)
      : "is not NAME=value, or has a quote that is not closed at the end of the value";
    if (fault) errors.push(`line ${text.slice(0, offset).split("\n").length} ${fault}`);
    if (!match) {
      // After an open quote, there is no telling where the next variable begins.
      const [line = ""] = text.slice(offset).split("\n", 1);
      if (/^[^=]*=[ \t]*("[^"]*|'[^']*)$/.test(line)) break;
      reader.lastIndex = offset + line.length + 1;
      continue;
    }
    const [, , name, doubleQuoted, singleQuoted, bare = ""] = match;
    const quoted = doubleQuoted === undefined ? singleQuoted : expand(doubleQuoted, REFERENCE_OR_ESCAPE);
    if (name !== undefined) entries.set(name, quoted ?? expand(bare, REFERENCE));
  }
  if (errors.length > 0) throw new Error(errors.join("; "));
  return Object.fromEntries(entries);
}
