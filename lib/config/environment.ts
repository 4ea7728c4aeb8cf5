import { statSync } from "node:fs";
import { resolve } from "node:path";
import { codeOf, messageOf } from "../errors.ts";
import { parseEnvFile } from "./env-file.ts";
import { readText } from "./text.ts";
import type { EnvLayer } from "./types.ts";
import { fillIn, spellingIn } from "./variables.ts";

export type Environment = Readonly<Record<string, string>>;

/** Heartwood's own, and those by which systemd lets a service speak for its unit. */
const PRIVATE = /^(HEARTWOOD_|(NOTIFY_SOCKET|WATCHDOG_USEC|WATCHDOG_PID)$)/;

/** This process's environment, without the variables that carry Heartwood's settings and tokens. */
export function ownEnvironment(): Environment {
  const entries = Object.entries(process.env).filter(([name]) => !PRIVATE.test(name));
  return Object.fromEntries(entries) as Environment;
}

export function readEnvFile(folder: string, template: string, env: Environment): Environment {
  const file = resolve(folder, fillIn(template, env));
  try {
    if (statSync(file).isFIFO())
      throw new Error("it is a named pipe, which would hold up the supervisor whenever nothing writes to it");
    return parseEnvFile(readText(file));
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
  for (const name in fixed) env[spellingIn(env, name)] = fixed[name] as string;
  for (const layer of layers) {
    if ("file" in layer)
      for (const [name, value] of Object.entries(readEnvFile(folder, layer.file, env)))
        set(name, () => value);
    else for (const [name, template] of Object.entries(layer.values)) set(name, () => fillIn(template, env));
  }
  return env;
}
