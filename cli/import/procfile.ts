// A Procfile has no settings. Its ports and .env are those of foreman, and `release` is Heroku's.
import { existsSync } from "node:fs";
import type { Draft } from "./draft.ts";
import { bashCommand } from "./shell.ts";
import { type Source, sourceError } from "./source.ts";

const FIRST_PORT = 5000;
const PORT_STEP = 100;
const STOP = { timeout: "5s" };

export function importProcfile({ file, text }: Source, draft: Draft): void {
  const commands = new Map<string, string>();
  for (const [index, line] of text.split("\n").entries()) {
    if (/^\s*(#|\/\/|$)/.test(line)) continue;
    const [, name, command] = /^([^\s:]+)\s*:\s*(\S.*)$/.exec(line.trim()) ?? [];
    if (!name || !command) throw sourceError(`${file}:${index + 1}`, "this line is not NAME: COMMAND");
    if (commands.has(name)) draft.note("is given twice, and the last one is taken", name);
    commands.set(name, command);
  }
  if (Object.keys(draft.shareEnvFile(draft.path(".env"))).length > 0)
    draft.note(
      'in .env, a line may begin with export and a " #" begins a comment. Foreman skipped the one and kept the other',
    );
  const firstPort = Number(draft.variables.PORT) || FIRST_PORT;
  const release = commands.get("release");
  if (release !== undefined) {
    draft.children[draft.name("release")] = {
      command: bashCommand(release),
      cwd: draft.folder,
      ready: "exit",
    };
    draft.note(
      "is a set-up step: it runs at each `up`, and the others wait until it has succeeded",
      "release",
    );
  }
  for (const [index, [name, command]] of [...commands].entries()) {
    if (name === "release") continue;
    const port = firstPort + PORT_STEP * index;
    draft.children[draft.name(name)] = {
      command: bashCommand(command),
      cwd: draft.folder,
      env: { PS: `${name}.1` },
      port,
      stop: STOP,
    };
  }
  draft.note(`each process gets a PORT as under foreman: ${firstPort}, then ${PORT_STEP} higher for each`);
  draft.note("a process that exits is restarted, where foreman would stop them all");
  if (existsSync(draft.path(".foreman")))
    draft.note(".foreman is not read; set `replicas` and `port` to match it");
}
