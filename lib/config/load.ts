import { dirname } from "node:path";
import { checkConfig } from "./check.ts";
import { ConfigError, type ConfigFile, readConfigFile } from "./config-file.ts";
import { ownEnvironment } from "./environment.ts";
import { fillValues, problemsOfFilled, type Template } from "./filled-values.ts";
import { valueAt } from "./invalid-keys.ts";
import { type Merged, mergeLayers, type Origin } from "./overlay.ts";
import { describeProblem } from "./resolve.ts";
import type { Config, Diagnostic } from "./types.ts";

export { ConfigError };

const MAX_PROBLEMS_SHOWN = 25;
/** Finding a problem's line takes a search. */
const MAX_PROBLEMS_PLACED = 100;

export interface LoadedConfig {
  /** The files' content as plain data, merged and with its numbers filled in, from which `config` can be made again. */
  readonly written: Record<string, unknown>;
  /** What stood where `written` has a value that was filled in. */
  readonly templates: readonly Template[];
  readonly config: Config;
}

/** Throws for all the files that cannot be parsed, and not only for the first. */
function readAll(names: readonly string[]): ConfigFile[] {
  const errors: string[] = [];
  const files = names.flatMap((name, index) => {
    try {
      return readConfigFile(name, index > 0);
    } catch (error) {
      if (!(error instanceof ConfigError)) throw error;
      errors.push(error.message);
      return [];
    }
  });
  if (errors.length > 0) throw new ConfigError(errors.join("\n"));
  return files;
}

function originOf(merged: Merged, { at, message }: Diagnostic): Origin {
  // A problem with an env_file names it, and the list's items may come from different files.
  const items = at.at(-1) === "env_file" ? [valueAt(merged.written, at)].flat() : [];
  const index = items.findIndex((file) => message.includes(`env_file ${file} `));
  if (index < 0) return merged.originOf(at);
  return { layer: merged.originOf([...at, index]).layer, at };
}

function failureOf(
  files: readonly ConfigFile[],
  merged: Merged,
  problems: readonly Diagnostic[],
): ConfigError {
  const distinct = [
    ...new Map<string, Origin>([
      ...merged.problems.map((problem) => [describeProblem(problem), problem] as const),
      ...problems.map((problem) => [describeProblem(problem), originOf(merged, problem)] as const),
    ]),
  ];
  const unplaced = distinct.splice(MAX_PROBLEMS_PLACED).length;
  const all = files.flatMap((file, index) => {
    const own = distinct.filter(([, { layer }]) => layer === index);
    return [...file.ambiguous, ...own.map(([text, { at }]) => ({ offset: file.offsetOf(at), text }))]
      .sort((a, b) => a.offset - b.offset)
      .map(({ offset, text }) => `${file.placeOf(offset)}: ${text}`);
  });
  const lines = [...new Set(all)];
  const more = lines.splice(MAX_PROBLEMS_SHOWN).length + unplaced;
  return new ConfigError([...lines, ...(more > 0 ? [`and ${more} more`] : [])].join("\n"));
}

/** Reads a config file, lays the others over it, and checks the result. It throws a ConfigError that lists the errors. */
export function loadConfig(file: string, overlays: readonly string[] = []): LoadedConfig {
  const files = readAll([file, ...overlays]);
  const merged = mergeLayers(files);
  const [folder, base] = [dirname(file), ownEnvironment()];
  const flagged = files.flatMap(({ ambiguous }) => ambiguous.map(({ at }) => at));

  let { config, problems } = checkConfig(merged.written, folder, base, flagged);
  const filled = problems.some(({ isUnfilled }) => isUnfilled)
    ? fillValues(merged.written, folder, base)
    : undefined;
  if (filled) {
    ({ config, problems } = checkConfig(filled.written, folder, base, flagged));
    problems = problemsOfFilled(filled, problems);
  }
  if (!config || flagged.length + merged.problems.length + problems.length > 0)
    throw failureOf(files, merged, problems);
  return { written: filled?.written ?? merged.written, templates: filled?.templates ?? [], config };
}
