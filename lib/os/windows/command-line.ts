// Windows hands a program one line of text, and the program takes it apart. No I/O here.
import { win32 } from "node:path";
import { SpawnError } from "../os.ts";

type Environment = Readonly<Record<string, string>>;

/** With these, cmd.exe skips the registry's AutoRun, and runs what is between the first quote and the last. */
const SHELL_FLAGS = ["/d", "/s", "/c"];
const CMD_WORDS = new Set(
  `assoc break call cd chdir cls color copy date del dir echo endlocal erase exit for ftype goto if md mkdir mklink
   move path pause popd prompt pushd rd rem ren rename rmdir set setlocal shift start time title type ver verify vol`.split(
    /\s+/,
  ),
);
const PLAIN_WORDS = /^[\p{L}\p{N}_.\\][\p{L}\p{N}_@+=:,./\\ \t-]*$/u;
/** cmd.exe has no escape for a percent sign on its command line, but does not look again at what a variable gave. */
const PERCENT_VARIABLE = "HEARTWOOD_PERCENT";
const MOST_CHARS = { program: 32_766, cmd: 8191 } as const;

export interface CommandLine {
  readonly program: string;
  readonly line: string;
  /** What the line needs in its environment. */
  readonly env: Environment;
}

/** The command for a shell string. Plain words become the program itself, with no shell left in between. */
export function shellCommand(cmd: string, script: string): string[] {
  const text = script.trim();
  const first = /^\w*/.exec(text)?.[0].toLowerCase() ?? "";
  return PLAIN_WORDS.test(text) && !CMD_WORDS.has(first) ? text.split(/[ \t]+/) : [cmd, ...SHELL_FLAGS, text];
}

/** By the C library's rule, backslashes are special only before a quote, which includes the closing one. */
function quoted(word: string, innerQuote: string): string {
  const inner = word.replace(
    /(\\*)("|$)/g,
    (_, slashes: string, end: string) => slashes + slashes + (end && innerQuote),
  );
  return `"${inner}"`;
}

function forProgram(word: string): string {
  return /^[^\s"]+$/.test(word) ? word : quoted(word, '\\"');
}

/** A doubled quote leaves cmd.exe inside the quotes, where only a percent sign still means something to it. */
function forBatchFile(word: string): string {
  return /^[\w@+:./\\-]*[\w@+:./-]$/.test(word)
    ? word
    : quoted(word, '""').replaceAll("%", `%${PERCENT_VARIABLE}%`);
}

function checked(command: CommandLine, isForCmd: boolean): CommandLine {
  if (command.line.includes("\0")) throw new SpawnError("command", "has a NUL character in an argument");
  if (isForCmd && /[\r\n]/.test(command.line))
    throw new SpawnError(
      "command",
      "has a line break, which cmd.exe cannot take; join the lines with &&, or use a .cmd file",
    );
  const most = MOST_CHARS[isForCmd ? "cmd" : "program"];
  if (command.line.length > most)
    throw new SpawnError("command", `is longer than the ${most} characters that Windows allows`);
  return command;
}

/** `file` is the .exe, .com, .cmd or .bat that was found for the command. */
export function commandLine(cmd: string, file: string, args: readonly string[]): CommandLine {
  if (/\.(cmd|bat)$/i.test(file)) {
    const script = [file, ...args].map(forBatchFile).join(" ");
    const line = `"${cmd}" /e:on /v:off ${SHELL_FLAGS.join(" ")} "${script}"`;
    return checked(
      { program: cmd, line, env: script.includes("%") ? { [PERCENT_VARIABLE]: "%" } : {} },
      true,
    );
  }
  const isShellString =
    win32.basename(file).toLowerCase() === "cmd.exe" && args.slice(0, -1).join(" ") === SHELL_FLAGS.join(" ");
  const words = isShellString ? [...SHELL_FLAGS, `"${args.at(-1)}"`] : args.map(forProgram);
  return checked({ program: file, line: [`"${file}"`, ...words].join(" "), env: {} }, isShellString);
}

/**
 * Windows needs the variables sorted, and their names unique regardless of case. Of two spellings, the later one
 * wins.
 */
export function environmentBlock(env: Environment): string {
  const byName = new Map(
    Object.entries(env).map(([name, value]) => [name.toUpperCase(), `${name}=${value}`]),
  );
  const entries = [...byName].sort(([a], [b]) => (a < b ? -1 : 1)).map(([, entry]) => entry);
  if (entries.some((entry) => entry.includes("\0")))
    throw new SpawnError("command", "has a NUL character in its environment");
  return `${entries.join("\0")}\0\0`;
}
