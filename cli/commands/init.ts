import { existsSync, readdirSync, writeFileSync } from "node:fs";
import { basename, dirname, join, resolve } from "node:path";
import { pathToFileURL } from "node:url";
import type { Command } from "commander";
import { codeOf, messageOf } from "../../lib/errors.ts";
import { thisInstallation } from "../../lib/instance/installation.ts";
import { CommandError } from "../exit.ts";
import { isFolder } from "../locate.ts";
import { inert, print } from "../output/terminal.ts";

const SCHEMA = "heartwood.schema.json";
const USUAL = /^heartwood\.ya?ml$/;
const IMPORTABLE =
  /^(ecosystem(\.[\w-]+)*\.([cm]?js|json|ya?ml)|Procfile(\.\w+)?|supervisord\.conf|process-compose\.ya?ml)$/i;

/** It uses only Node.js, and no shell, so that it runs wherever Heartwood does. */
const STARTER = [
  "# Children start in this order, each once the one before is ready, and stop in reverse.",
  "children:",
  "  hello:",
  "    # A list runs directly. A string, such as `npm start`, runs through the shell.",
  `    command: [node, -e, "console.log(process.env.GREETING); setInterval(() => console.log('tick'), 5000)"]`,
  "    env: {GREETING: Hello from Heartwood}",
  "    ready: {log: Hello}             # or {tcp: 8080}, {http: URL}, or exit for a set-up step",
  "    restart: permanent              # or transient (only after a failure), or temporary (never)",
  "    # replicas: 2                   # hello.1 and hello.2",
  "    # limits: {max_memory_mb: 512}  # for all of its processes together",
  "",
  "# jobs:",
  '#   nightly: {command: [node, --version], schedule: "0 3 * * *"}',
];

/** A relative path if the project has its own copy of Heartwood, since that holds on other machines too. */
function schemaFor(folder: string): string {
  const own = `node_modules/heartwood/${SCHEMA}`;
  return existsSync(join(folder, own))
    ? own
    : pathToFileURL(join(thisInstallation().folder, "..", SCHEMA)).href;
}

function init(given: string): void {
  const name = isFolder(given) ? join(given, "heartwood.yaml") : given;
  const folder = dirname(resolve(name));
  let neighbours: string[];
  try {
    neighbours = readdirSync(folder).sort();
    // A new heartwood.yaml would hide a heartwood.yml.
    const twin = USUAL.test(basename(name)) && neighbours.find((each) => USUAL.test(each));
    if (twin) throw new Error(`there is already a ${twin}; \`heartwood validate\` checks it`);
    const lines = [`# yaml-language-server: $schema=${schemaFor(folder)}`, "", ...STARTER, ""];
    writeFileSync(name, lines.join("\n"), { flag: "wx" });
  } catch (error) {
    const problem = { EEXIST: "it already exists", ENOENT: "its folder does not exist" }[codeOf(error) ?? ""];
    throw new CommandError(`${name} was not written: ${problem ?? messageOf(error)}`);
  }
  const typed = (path: string): string => inert(/^[\w./\\:-]+$/.test(path) ? path : `"${path}"`);
  const file = USUAL.test(name) ? "" : ` --file ${typed(name)}`;
  print(`Wrote ${inert(name)}. Next:\n`);
  print(
    `  heartwood up -d${file}\n  heartwood status${file}\n  heartwood logs hello${file}\n  heartwood down${file}`,
  );
  const importable = neighbours.filter((each) => IMPORTABLE.test(each));
  if (importable.length > 0) print("\nTo start from what you already run instead:\n");
  for (const each of importable)
    print(`  heartwood import ${typed(join(dirname(name), each))} > ${typed(name)}`);
}

export function initCommand(program: Command): void {
  program
    .command("init")
    .description("write a short config to start from")
    .option("-f, --file <file>", "the file to write, which must not exist", "heartwood.yaml")
    .action((options: { file: string }) => init(options.file));
}
