// What Python children and Python pools need of their launch.
import { existsSync } from "node:fs";
import { delimiter, join } from "node:path";
import type { Environment } from "../../../lib/config/environment.ts";
import { resolveIn } from "../../../lib/config/paths.ts";
import { spellingIn } from "../../../lib/config/variables.ts";
import { thisInstallation } from "../../../lib/instance/installation.ts";

const IS_WINDOWS = process.platform === "win32";
const FALLBACK = join(thisInstallation().folder, "python", "heartwood-fallback");

/** Lets a child import `heartwood` with no install. The module in that folder gives way to an installed copy. */
export function pythonPathOf(env: Environment): Environment {
  const name = spellingIn(env, "PYTHONPATH");
  // An empty entry would stand for the working folder.
  return { [name]: env[name] ? `${env[name]}${delimiter}${FALLBACK}` : FALLBACK };
}

/** The program that runs a pool's module, or undefined for JavaScript. A bare name is looked for on the PATH. */
export function interpreterOf(
  folder: string,
  module: string,
  python: string | undefined,
): string | undefined {
  if (python !== undefined) return /[\\/]/.test(python) ? resolveIn(folder, python) : python;
  if (!/\.py$/i.test(module)) return undefined;
  // A .venv that is broken must be an error, and not a quiet change to another Python.
  const venv = join(folder, ".venv");
  if (existsSync(venv)) return IS_WINDOWS ? join(venv, "Scripts", "python.exe") : join(venv, "bin", "python");
  return IS_WINDOWS ? "python" : "python3";
}
