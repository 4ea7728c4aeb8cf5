// Works out, from a command line that ends at the cursor, what may stand there.
import type { Argument, Command, Option } from "commander";

export interface Candidate {
  readonly word: string;
  readonly meaning?: string;
}

/** What only the running instance can list. */
export type Live = "paths" | "pools" | "jobs";

export interface Position {
  readonly wanted: readonly Candidate[] | Live | "files" | "folders";
  /** What has been typed of the word. */
  readonly typed: string;
  /** What stands before it in the same word, as in "--state=". */
  readonly lead: string;
  /** The values of the options so far, by the names that an action gets them under. */
  readonly options: Readonly<Record<string, string>>;
}

const SIGNALS = ["HUP", "INT", "QUIT", "KILL", "USR1", "USR2", "TERM", "CONT", "STOP"];

/** By the name of a value in the help, or by its command's or option's name and that. */
const VALUES: Readonly<Record<string, Live | "files" | "folders" | readonly string[]>> = {
  path: "paths",
  target: "paths",
  pool: "pools",
  file: "files",
  folder: "folders",
  signal: SIGNALS,
  "add command": "files",
  "jobs name": "jobs",
  "run name": "jobs",
  "--pool name": "pools",
  "--restart type": ["permanent", "transient", "temporary"],
  "--socket path": "files",
  "--tls-mutual true|false": ["true", "false"],
};

/** Splits as a shell does. The last word is the one at the cursor, and may be empty or have an open quote. */
export function wordsOf(line: string, escapes = true): string[] {
  const words: string[] = [];
  let word: string | undefined;
  let quote = "";
  for (let at = 0; at < line.length; at++) {
    const character = line.charAt(at);
    if (character === "\\" && escapes && quote !== "'") word = (word ?? "") + line.charAt(++at);
    else if (character === quote) quote = "";
    else if (!quote && /["']/.test(character)) [word, quote] = [word ?? "", character];
    else if (quote || !/\s/.test(character)) word = (word ?? "") + character;
    else if (word !== undefined) {
      words.push(word);
      word = undefined;
    }
  }
  return [...words, word ?? ""];
}

function valuesOf(owner: string, name: string, { argChoices }: Argument | Option): Position["wanted"] {
  const values = argChoices ?? VALUES[`${owner} ${name}`] ?? VALUES[name] ?? [];
  return typeof values === "string" ? values : values.map((word) => ({ word }));
}

function valuesOfOption(option: Option): Position["wanted"] {
  return valuesOf(option.long ?? "", /<(.*)>/.exec(option.flags)?.[1] ?? "", option);
}

/** `words` are those after the program's name. */
export function positionOf(program: Command, words: readonly string[]): Position {
  const typed = words.at(-1) ?? "";
  const options: Record<string, string> = {};
  let command = program;
  let operands = 0;
  let awaited: Option | undefined;
  let optionsEnded = false;
  // Before the command's name, the options are those that `status` shares with the rest.
  const known = (): readonly Option[] =>
    (command === program ? program.commands.find((each) => each.name() === "status") : command)?.options ??
    [];
  const optionIn = (word: string): Option | undefined =>
    known().find(({ short, long }) => [short, long].includes(word.split("=")[0]));
  const note = (option: Option, value: string): void => {
    // The first file says which instance is meant.
    if (option.long === "--file") options.file ??= value;
    else options[option.attributeName()] = value;
  };
  for (const word of words.slice(0, -1)) {
    if (awaited) {
      note(awaited, word);
      awaited = undefined;
    } else if (word === "--") optionsEnded = true;
    else if (word.startsWith("-") && !optionsEnded) {
      const option = optionIn(word);
      if (option && word.includes("=")) note(option, word.slice(word.indexOf("=") + 1));
      else if (option?.required) awaited = option;
      else if (option?.long === "--own") note(option, "true");
    } else if (command !== program || word !== "help") {
      const next = operands === 0 && command.commands.find((each) => each.name() === word);
      if (next) command = next;
      else operands += 1;
    }
  }

  const at = (wanted: Position["wanted"], lead = ""): Position => ({
    wanted,
    typed: typed.slice(lead.length),
    lead,
    options,
  });
  if (awaited) return at(valuesOfOption(awaited));
  if (typed.startsWith("-") && !optionsEnded) {
    const option = typed.includes("=") && optionIn(typed);
    if (option) return at(valuesOfOption(option), `${option.long}=`);
    const flags = command.createHelp().visibleOptions(command);
    return at(flags.map(({ long = "", description }) => ({ word: long, meaning: description })));
  }
  if (command.commands.length > 0 && operands === 0)
    return at(command.commands.map((each) => ({ word: each.name(), meaning: each.description() })));
  const last = command.registeredArguments.at(-1);
  const argument = command.registeredArguments[operands] ?? (last?.variadic ? last : undefined);
  return at(argument ? valuesOf(command.name(), argument.name(), argument) : []);
}
