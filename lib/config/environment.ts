import { statSync } from "node:fs";
import { attempt, codeOf, messageOf } from "../errors.ts";
import { type Lookup, parseEnvFile } from "./env-file.ts";
import { resolveIn } from "./paths.ts";
import { readText } from "./text.ts";
import type { Diagnostic, EnvLayer } from "./types.ts";
import { fillIn, spellingIn, type Values, valueIn } from "./variables.ts";

export type Environment = Readonly<Record<string, string>>;

/** Heartwood's own, and those by which systemd lets a service speak for its unit or hands it sockets. */
const PRIVATE = /^(HEARTWOOD_|(NOTIFY_SOCKET|WATCHDOG_USEC|WATCHDOG_PID|LISTEN_(FDS|PID|FDNAMES))$)/;

/** The environment without the variables that carry Heartwood's settings and tokens. */
export function withoutPrivate(env: Readonly<Record<string, string | undefined>>): Environment {
  return Object.fromEntries(Object.entries(env).filter(([name]) => !PRIVATE.test(name))) as Environment;
}

/** What this process may pass on of its own environment. */
export function ownEnvironment(): Environment {
  return withoutPrivate(process.env);
}

/** `env` fills in the file's name and, unless there is a `lookUp`, the variables that its lines name. */
export function readEnvFile(
  folder: string,
  template: string,
  env: Values,
  lookUp: Lookup = (name, inFile) => inFile ?? valueIn(env, name),
): Environment {
  const file = resolveIn(folder, fillIn(template, env));
  try {
    if (statSync(file).isFIFO())
      throw new Error("it is a named pipe, which would hold up the supervisor whenever nothing writes to it");
    return parseEnvFile(readText(file), lookUp);
  } catch (error) {
    const code = codeOf(error);
    const problem = code === "ENOENT" ? "it does not exist" : (code ?? messageOf(error));
    throw new Error(`env_file ${template} cannot be read: ${problem}`, { cause: error });
  }
}

/** Lays the layers over the base. `fixed` is visible to every layer, and none can change it. */
export function layerEnvironment(
  folder: string,
  base: Environment,
  layers: readonly EnvLayer[],
  fixed: Environment,
): Record<string, string> {
  const env: Record<string, string> = { ...base };
  const set = (name: string, value: () => string): void => {
    env[spellingIn(env, name)] = fixed[spellingIn(fixed, name)] ?? value();
  };
  const lookUp: Lookup = (name, inFile) => valueIn(fixed, name) ?? inFile ?? valueIn(env, name);
  for (const name in fixed) env[spellingIn(env, name)] = fixed[name] as string;
  for (const layer of layers) {
    if ("file" in layer)
      for (const [name, value] of Object.entries(readEnvFile(folder, layer.file, env, lookUp)))
        set(name, () => value);
    else for (const [name, template] of Object.entries(layer.values)) set(name, () => fillIn(template, env));
  }
  return env;
}

/** The layers over the base, less any that cannot be had yet, such as a file that a set-up step will write. */
export function availableEnvironment(
  folder: string,
  base: Environment,
  layers: readonly EnvLayer[],
): Environment {
  const env: Record<string, string> = { ...base };
  // Whoever needs a variable that is left out reports that it is not set.
  const add = (read: () => Environment) => Object.assign(env, attempt(read));
  for (const layer of layers) {
    if ("file" in layer) add(() => readEnvFile(folder, layer.file, env));
    else for (const [name, text] of Object.entries(layer.values)) add(() => ({ [name]: fillIn(text, env) }));
  }
  return env;
}

/** Fills in and checks a value that may be a secret. A problem names variables, and never quotes the value. */
export function fillSecret(
  at: Diagnostic["at"],
  template: string,
  env: Environment,
  isValid: (value: string) => unknown,
  message: string,
): { value: string; problems: Diagnostic[] } {
  try {
    const value = fillIn(template, env);
    return isValid(value) ? { value, problems: [] } : { value: "", problems: [{ at, message }] };
  } catch (error) {
    return { value: "", problems: [{ at, message: `cannot be filled in: ${messageOf(error)}` }] };
  }
}
