// How PM2 makes a command of `script`, `interpreter` and their arguments.
import { closeSync, existsSync, openSync, readSync, statSync } from "node:fs";
import { delimiter, extname, isAbsolute, join, resolve } from "node:path";
import type { Draft } from "../draft.ts";
import { withValues } from "../references.ts";
import { type Settings, scalarText } from "../settings.ts";
import { bashCommand, type Command, commandFrom, splitNamesIn } from "../shell.ts";

const INTERPRETERS: Readonly<Record<string, string>> = {
  ".js": "node",
  ".cjs": "node",
  ".mjs": "node",
  ".sh": "bash",
  ".py": "python",
  ".rb": "ruby",
  ".php": "php",
  ".pl": "perl",
  ".coffee": "coffee",
  ".ls": "lsc",
  ".ts": "bun",
  ".tsx": "bun",
};

/** What PM2 takes when the first is not installed. */
const SECOND_CHOICES: Readonly<Record<string, string>> = { python: "python3", bun: "node" };

function isFile(path: string): boolean {
  return existsSync(path) && statSync(path).isFile();
}

function onPath(name: string, draft: Draft): string | undefined {
  const folders = (draft.variables.PATH ?? "").split(delimiter);
  return folders.map((folder) => join(folder, name)).find(isFile);
}

/** Whether it is a binary, or an executable script that names its interpreter. */
function runsByItself(file: string): boolean {
  const start = Buffer.alloc(512, " ");
  try {
    const fd = openSync(file, "r");
    readSync(fd, start);
    closeSync(fd);
  } catch {
    return true;
  }
  return start.includes(0) || (start.toString().startsWith("#!") && (statSync(file).mode & 0o111) !== 0);
}

/** PM2 takes the quotes off a word that they enclose, and leaves them in one such as --name="a b". */
function argumentsOf(app: Settings, draft: Draft, keys: string[]): { words: string[]; toSplit: string[] } {
  const given = app.read(keys, "a string or a list of words", (value) => {
    const words = Array.isArray(value) ? value.map(scalarText) : [];
    return Array.isArray(value) && words.every((word) => word !== undefined) ? words : scalarText(value);
  });
  if (typeof given !== "string") return { words: given ?? [], toSplit: [] };
  const words = [...given.matchAll(/(?:[^\s"'=]+=)?(["']).*?\1|\S+/gs)]
    .map(([word]) => word.replace(/^(["'])(.*)\1$/s, "$2"))
    .filter((word) => word.trim() !== "");
  return { words, toSplit: splitNamesIn(given, draft.variables) };
}

function interpreterOf(app: Settings, draft: Draft, script: string, file: string | undefined): string {
  const given = app.template("exec_interpreter", "interpreter");
  if (given?.startsWith("node@")) {
    app.note(`interpreter ${given} becomes the node on the PATH; write that version's path to keep it`);
    return "node";
  }
  if (given !== undefined) return given;
  const usual = INTERPRETERS[extname(script)];
  if (usual) return onPath(usual, draft) ? usual : (SECOND_CHOICES[usual] ?? usual);
  return file === undefined || (isFile(file) && runsByItself(file)) ? "none" : "node";
}

export function commandOf(
  app: Settings,
  draft: Draft,
  script: string,
  cwd: string,
): { command: Command; interpreter: string } {
  const name = withValues(script, draft.variables);
  const local = resolve(withValues(cwd, draft.variables), name);
  const isLocal = existsSync(local);
  // A space that comes from __dirname does not make it a command line.
  if (!isLocal && name.replace(draft.folder, "").includes(" ") && process.platform !== "win32") {
    app.unsupported(
      "args node_args interpreter_args exec_interpreter interpreter",
      "a script with a space in it is the whole command line, in PM2 too",
    );
    return { command: bashCommand(script), interpreter: "none" };
  }
  const installed = isLocal || /[\\/]/.test(name) ? undefined : onPath(name, draft);
  if (name === "serve" && !isLocal)
    app.note(
      "serve was PM2's own file server; install one, such as npm's serve, and give it the folder and port",
    );
  else if (!isLocal && !installed)
    app.note(`the script is assumed to exist, though it is not at ${local} or on the PATH`);

  const interpreter = interpreterOf(app, draft, name, isLocal ? local : undefined);
  const args = argumentsOf(app, draft, ["args"]);
  if (interpreter === "none") {
    app.unsupported("node_args interpreter_args", "the script runs with no interpreter");
    const isBare = isLocal && !isAbsolute(name) && !name.includes("/");
    return {
      command: commandFrom([isBare ? `./${script}` : script, ...args.words], args.toSplit),
      interpreter,
    };
  }
  const flags = argumentsOf(app, draft, ["node_args", "interpreter_args"]);
  const words = [interpreter, ...flags.words, installed ?? script, ...args.words];
  return { command: commandFrom(words, [...flags.toSplit, ...args.toSplit]), interpreter };
}
