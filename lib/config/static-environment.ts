// What can be known of a child's environment before it runs. Children that begin with the same layers share the
// work on those, so the cost grows with the config's text, and not with its children times its variables.
import { codeOf, messageOf } from "../errors.ts";
import { type Environment, readEnvFile } from "./environment.ts";
import type { Diagnostic, EnvLayer } from "./types.ts";
import { fillIn } from "./variables.ts";

export interface Context {
  readonly folder: string;
  /** Whether there is a set-up step, which may write an env file. */
  readonly filesMayChange: boolean;
}

/** On Windows, Path and PATH are one variable. */
function keyOf(name: string): string {
  return process.platform === "win32" ? name.toUpperCase() : name;
}

/** One layer, over those below it. */
export class StaticEnvironment {
  /** This layer's own, with keys that start from a child's. */
  readonly problems: Diagnostic[] = [];
  readonly #context: Context;
  readonly #below: StaticEnvironment | undefined;
  readonly #values = new Map<string, string>();
  readonly #above = new Map<object | string, StaticEnvironment>();
  /** False if a variable may still come from the login shell, or from a file that cannot be read yet. */
  #isComplete: boolean;

  constructor(context: Context, values: Environment, isComplete: boolean, below?: StaticEnvironment) {
    this.#context = context;
    this.#isComplete = isComplete;
    this.#below = below;
    this.#setAll(values);
  }

  with(layer: EnvLayer): StaticEnvironment {
    const key = "file" in layer ? layer.file : layer.values;
    const known = this.#above.get(key);
    if (known) return known;
    const next = new StaticEnvironment(this.#context, {}, this.#isComplete, this);
    if ("file" in layer) next.#read(layer.file);
    else
      for (const [name, text] of Object.entries(layer.values))
        next.#values.set(keyOf(name), next.fill(["env", name], text, next.problems));
    this.#above.set(key, next);
    return next;
  }

  /** Adds to `problems` if the text is sure to name a variable that is not set. */
  fill(at: Diagnostic["at"], text: string, problems: Diagnostic[]): string {
    try {
      // Heartwood's own variables differ from run to run, and are always there.
      return fillIn(text.replace(/(?<!\$)\$\{HEARTWOOD_\w+\}/g, "1"), (name) => this.#get(name));
    } catch (error) {
      if (this.#isComplete) problems.push({ at, message: `cannot be filled in: ${messageOf(error)}` });
      return "";
    }
  }

  #get(name: string): string | undefined {
    for (let layer: StaticEnvironment | undefined = this; layer; layer = layer.#below) {
      const value = layer.#values.get(keyOf(name));
      if (value !== undefined) return value;
    }
    return undefined;
  }

  #setAll(values: Environment): void {
    for (const [name, value] of Object.entries(values)) this.#values.set(keyOf(name), value);
  }

  #read(file: string): void {
    const { folder, filesMayChange } = this.#context;
    const varies = file.includes("${");
    this.#isComplete &&= !filesMayChange && !varies;
    try {
      if (!varies) this.#setAll(readEnvFile(folder, file, (name) => this.#get(name)));
    } catch (error) {
      this.#isComplete = false;
      const awaited = filesMayChange && error instanceof Error && codeOf(error.cause) === "ENOENT";
      if (!awaited) this.problems.push({ at: ["env_file"], message: `is not usable: ${messageOf(error)}` });
    }
  }
}
