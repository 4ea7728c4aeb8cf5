import { randomUUID } from "node:crypto";
import { statSync } from "node:fs";
import { resolve } from "node:path";
import type { JsonObject, JsonValue } from "@bufbuild/protobuf";
import { type Command, InvalidArgumentError } from "commander";
import { AddChildResponseSchema } from "../../gen/heartwood/supervisor/v1/supervisor_pb.ts";
import { ownEnvironment } from "../../lib/config/environment.ts";
import { literal } from "../../lib/config/variables.ts";
import { messageOf } from "../../lib/errors.ts";
import { awaitChange, type ChangeOptions, reportOutcome, withNoWait } from "../change.ts";
import type { LocalInstance } from "../connection.ts";
import { CommandError, EXIT } from "../exit.ts";
import { meansOwnInstance } from "../locate.ts";
import { withClientOptions } from "../options.ts";
import { printChildren } from "../output/children.ts";
import { inert, printJson } from "../output/terminal.ts";
import { UNTIL_DONE, withSupervisor } from "../supervisor.ts";
import { withPathsFrom } from "./add-paths.ts";

type Pairs = readonly (readonly [string, string])[];

interface AddOptions extends ChangeOptions {
  readonly cwd?: string;
  readonly listen?: string[];
  readonly restart?: string;
  readonly env?: Pairs;
  readonly set?: Pairs;
}

function pair(text: string, earlier: Pairs = []): Pairs {
  const at = text.indexOf("=");
  if (at < 1) throw new InvalidArgumentError("It must be NAME=VALUE.");
  return [...earlier, [text.slice(0, at), text.slice(at + 1)]];
}

async function definitionOf(words: readonly string[], options: AddOptions): Promise<JsonObject> {
  // The user's shell has already filled in what it would, so a "${" that is left is meant as it stands.
  // One word with a space in it is a shell string that was quoted, as in: add web -- "npm start | tee out".
  const command = words.length === 1 && /\s/.test(words[0] ?? "") ? String(words[0]) : words.map(literal);
  const definition: JsonObject = { command };
  if (options.restart !== undefined) definition.restart = options.restart;
  if (options.env)
    definition.env = Object.fromEntries(options.env.map(([name, value]) => [name, literal(value)]));
  for (const [key, text] of options.set ?? []) {
    try {
      definition[key] = (await import("../../lib/config/yaml.ts")).parseYaml(text) as JsonValue;
    } catch (error) {
      throw new CommandError(`--set ${key} is not valid YAML: ${messageOf(error)}`, EXIT.usage);
    }
  }
  return definition;
}

/** Whether the instance may be given this shell's environment. One that is reached by its address may be anyone's. */
function mayHaveEnvironment(local: LocalInstance | undefined): boolean {
  if (!local) return false;
  const { uid } = statSync(local.folder.path);
  if (uid === (process.geteuid?.() ?? uid) || uid === 0) return true;
  console.error(
    inert(`${local.folder.path} is another user's, so the child does not get this shell's environment.`),
  );
  return false;
}

async function add(path: string, words: string[], options: AddOptions): Promise<void> {
  const isOwn = options.address === undefined && meansOwnInstance(options);
  const given = await definitionOf(words, options);
  if (isOwn) await (await import("../instance/own.ts")).ensureOwnInstance();
  await withSupervisor(options, async (supervisor, { local }) => {
    const cwd = local ? resolve(options.cwd ?? ".") : options.cwd;
    const flags: JsonObject = {};
    if (cwd !== undefined) flags.cwd = literal(cwd);
    if (options.listen) flags.listen = options.listen;
    const placed = { ...(local && options.listen ? withPathsFrom(process.cwd(), flags) : flags), ...given };
    const definition = isOwn ? withPathsFrom(process.cwd(), placed) : placed;
    const environment = mayHaveEnvironment(local) ? ownEnvironment() : {};
    const request = { path, definition, environment, requestId: randomUUID(), noWait: !options.wait };
    const response = await awaitChange(supervisor, [path], supervisor.addChild(request, UNTIL_DONE));
    if (options.json) printJson(AddChildResponseSchema, response);
    else printChildren(response.children);
    reportOutcome(response.outcome);
  });
}

export function addCommand(program: Command): void {
  const command = program
    .command("add")
    .description("supervise a program until it is removed; with no config, in your own instance")
    .usage("[options] <path> -- <command...>")
    .argument("<path>", "its place in the tree, such as app/helper")
    .argument("<command...>", "the program and its arguments")
    .option("--cwd <folder>", "where it runs (default: here)")
    .option(
      "--listen <address>",
      "a port, host:port or socket that Heartwood holds for it, so that a restart fails no request; may be repeated",
      (address, earlier: string[] = []) => [...earlier, address],
    )
    .option(
      "--restart <type>",
      "permanent (the default), transient, or temporary, which also ends with `down`",
    )
    .option("-e, --env <NAME=VALUE>", "a variable; may be repeated", pair)
    .option(
      "--set <KEY=YAML>",
      "any other key of a child, as in --set 'ready={tcp: 8080}'; may be repeated",
      pair,
    );
  withClientOptions(withNoWait(command)).action(add);
}
