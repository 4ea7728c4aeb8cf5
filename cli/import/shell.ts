import { namesIn, reference, replaceReferences, type Variables } from "./references.ts";

export type Command = string | string[];

/** What /bin/sh may lack or do otherwise. It errs toward bash, which is what the source had. */
const NEEDS_BASH = new RegExp(
  [
    /\[\[|[^$]\(\(|^\(\(|<<<|[<>=]\(|&>|\|&|>& *[^\d\s-]| == |\$'|\$\[|\+=|\/dev\/(tcp|udp)\//,
    /\{[^\s{}]*(,|\.\.)[^\s{}]*\}|\$\{(!|\w+([/[^,]|:[^-=+?]))|\$\{?(BASH|RANDOM|SECONDS|E?UID|HOSTNAME|OSTYPE|PIPESTATUS)/,
    /(^|[\s;&|(])(source|function|declare|typeset|let|pushd|shopt|disown|time|trap|read|mapfile|pipefail)(\s|;|$)/,
    /\b(echo|exec|wait) +-|\becho\b.*\\/,
  ]
    .map(({ source }) => source)
    .join("|"),
);

/** The command for a line that the source gives to bash. */
export function bashCommand(line: string): Command {
  if (process.platform === "win32") return line;
  // The source fills in its variables before the shell sees the line, and so between single quotes too.
  const hidesVariable = namesIn(line).length > 0 && /'|<</.test(line);
  return hidesVariable || NEEDS_BASH.test(line) ? ["bash", "-c", line] : line;
}

function quoted(word: string): string {
  if (/^[\w@%+=:,./-]+$/.test(word)) return word;
  return `"${word.replace(/["$`\\]/g, "\\$&")}"`;
}

/** The variables that stand in a line unquoted and are not now one word, as a set of options may be. */
export function splitNamesIn(line: string, variables: Variables): string[] {
  return namesIn(line.replace(/"[^"]*"|'[^']*'/g, "")).filter((name) =>
    /^$|\s/.test(variables[name] ?? "unset"),
  );
}

/** A list keeps each word whole, so it takes a shell to split the `toSplit` variables as the source does. */
export function commandFrom(words: string[], toSplit: readonly string[]): Command {
  if (toSplit.length === 0) return words;
  const unquoted = (name: string, fallback?: string): string =>
    toSplit.includes(name) ? `"${reference(name, fallback)}"` : reference(name, fallback);
  const spelled = words.map((word) =>
    word === "" ? '""' : replaceReferences(quoted(word), unquoted).replace(/^""|(?<!\\)""$/g, ""),
  );
  return `${process.platform === "win32" ? "" : "exec "}${spelled.join(" ")}`;
}

/** A shell string that runs `prelude` and then becomes the command. */
export function withPrelude(prelude: string, command: Command): string {
  return `${prelude}; ${typeof command === "string" ? command : `exec ${command.map(quoted).join(" ")}`}`;
}

/** Splits at white space, with a POSIX shell's quotes and backslashes. Undefined if a quote is not closed. */
export function splitWords(line: string): string[] | undefined {
  const words: string[] = [];
  let word: string | undefined;
  const pieces = /([ \t\n]+)|'([^']*)'|"((?:[^"\\]|\\.)*)"|\\(.)|([^ \t\n'"\\]+)|./gs;
  for (const [, space, single, double, escaped, bare] of `${line} `.matchAll(pieces)) {
    const text = single ?? double?.replace(/\\(["\\])/g, "$1") ?? escaped ?? bare;
    if (text !== undefined) word = (word ?? "") + text;
    else if (space === undefined) return undefined;
    else if (word !== undefined) {
      words.push(word);
      word = undefined;
    }
  }
  return word === undefined ? words : undefined;
}
