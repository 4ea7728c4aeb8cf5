// Finds every error in a config's content in one pass: values of the wrong type, keys that do not fit together, and
// what this machine lacks.

import type { Environment } from "./environment.ts";
import { InvalidKeys, valueAt } from "./invalid-keys.ts";
import { preflight } from "./preflight.ts";
import { resolvePartially } from "./resolve.ts";
import { checkApi } from "./resolve-api.ts";
import type { Config, Diagnostic } from "./types.ts";

/** The keys that say which variables a child has, or whether it needs any. */
const ENVIRONMENT_KEYS = ["env", "env_file", "login_env", "port", "listen", "enabled"];

/** Whether an invalid key may have been a set-up step, which may write an env_file. */
function mayHideSetUp(at: Diagnostic["at"]): boolean {
  const [parent, key] = [at.at(-2), String(at.at(-1))];
  return at[0] === "children" && (parent === "children" || ["children", "ready", "exit"].includes(key));
}

function preflightOfValidKeys(
  written: unknown,
  config: Config,
  base: Environment,
  invalid: InvalidKeys,
): Diagnostic[] {
  const maySetUpBeMissing = invalid.all.some(mayHideSetUp);
  return preflight(config, base).filter(({ at }) => {
    const keys = at.at(-1) === "env_file" ? ["enabled"] : ENVIRONMENT_KEYS;
    const isAffected = (level: Diagnostic["at"]): boolean =>
      keys.some((key) => invalid.touches([...level, key])) ||
      (maySetUpBeMissing && valueAt(written, [...level, "env_file"]) !== undefined);
    return !at.some((_, end) => isAffected(at.slice(0, end)));
  });
}

/** A variable or file that a child only inherits is reported where it is written, at the top. */
function whereWritten(written: unknown, problem: Diagnostic): Diagnostic {
  const start = problem.at.findLastIndex((step) => step === "env" || step === "env_file");
  if (start <= 0) return problem;
  const own = valueAt(written, problem.at);
  const isOwn =
    problem.at.at(-1) === "env_file"
      ? [own ?? []].flat().some((file) => problem.message.includes(`env_file ${file} `))
      : own !== undefined;
  return isOwn ? problem : { ...problem, at: problem.at.slice(start) };
}

/** `flagged` are keys that the caller has already reported. The config is usable only if nothing is wrong. */
export function checkConfig(
  written: unknown,
  folder: string,
  base: Environment,
  flagged: readonly Diagnostic["at"][],
): { config?: Config; problems: readonly Diagnostic[] } {
  const invalid = new InvalidKeys();
  for (const at of flagged) invalid.add(at);
  const { config, problems } = resolvePartially(written, folder, invalid);
  if (!config) return { problems };
  const isTlsWhole = config.api.tls?.cert && config.api.tls.key && !invalid.touches(["api", "tls"]);
  const further = [
    ...preflightOfValidKeys(written, config, base, invalid),
    ...(isTlsWhole ? checkApi(config.api) : []),
  ];
  return { config, problems: [...problems, ...further.map((problem) => whereWritten(written, problem))] };
}
