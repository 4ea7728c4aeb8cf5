// Reads a process-compose file into plain data: variables as references, and `extends` merged in.
import { dirname, resolve } from "node:path";
import { isMap } from "../../../lib/config/values.ts";
import type { Draft } from "../draft.ts";
import { isUsableDefault, reference, type Variables, withValues } from "../references.ts";
import { scalarText } from "../settings.ts";
import { parseYamlSource, readSource, type Source, sourceError } from "../source.ts";

type Values = Record<string, unknown>;

function mapValues(values: Values, change: (value: unknown, key: string) => unknown): Values {
  return Object.fromEntries(Object.entries(values).map(([key, value]) => [key, change(value, key)]));
}

function mapStrings(value: unknown, change: (text: string) => string): unknown {
  if (typeof value === "string") return change(value);
  if (Array.isArray(value)) return value.map((item) => mapStrings(item, change));
  return isMap(value) ? mapValues(value, (inner) => mapStrings(inner, change)) : value;
}

/** An unset variable is empty, and $$ is a dollar sign. */
function withReferences(text: string, variables: Variables): string {
  return text.replace(
    /\$\$|\$([A-Za-z_]\w*)|\$\{([A-Za-z_]\w*)(?::?[-=]([^}]*))?\}/g,
    (whole, bare?: string, braced?: string, fallback?: string) => {
      const name = bare ?? braced;
      if (name === undefined) return "$";
      if (fallback !== undefined && !isUsableDefault(fallback)) return whole;
      return reference(name, fallback ?? (variables[name] === undefined ? "" : undefined));
    },
  );
}

function merged(base: unknown, own: unknown, key = ""): unknown {
  if (key === "environment" && Array.isArray(base) && Array.isArray(own)) return [...base, ...own];
  if (!isMap(base) || !isMap(own)) return own ?? base;
  return mapValues({ ...base, ...own }, (_, inner) => merged(base[inner], own[inner], inner));
}

function readFile(source: Source, draft: Draft, trail: readonly string[]): Values {
  if (trail.includes(source.file)) throw sourceError(source.file, "it extends itself");
  const parsed = parseYamlSource(source);
  if (!isMap(parsed)) throw sourceError(source.file, "it must be a map with `processes`");
  const expand = (text: string): string =>
    parsed.disable_env_expansion ? text : withReferences(text, draft.variables);
  const { extends: parent, ...own } = mapStrings(parsed, expand) as Values;
  if (typeof parent !== "string") return own;
  const file = resolve(dirname(source.file), withValues(parent, draft.variables));
  const base = readFile(readSource(file), draft, [...trail, source.file]);
  // What a process inherits runs in the folder of the file that it comes from.
  const processes = mapValues(isMap(base.processes) ? base.processes : {}, (process) =>
    isMap(process)
      ? { ...process, working_dir: draft.path(scalarText(process.working_dir) ?? ".", dirname(file)) }
      : process,
  );
  return merged({ ...base, processes }, own) as Values;
}

export function readProject(source: Source, draft: Draft): Values {
  const project = readFile(source, draft, []);
  const { processes } = project;
  if (!isMap(processes)) return project;
  const inherit = (name: string, trail: readonly string[]): unknown => {
    const process = processes[name];
    if (!isMap(process) || typeof process.extends !== "string") return process;
    const { extends: parent, ...own } = process;
    if (!Object.hasOwn(processes, parent) || trail.includes(parent))
      throw sourceError(source.file, `${name} extends ${parent}, which is missing or leads back to it`);
    return merged(inherit(parent, [...trail, name]), own);
  };
  return { ...project, processes: mapValues(processes, (_, name) => inherit(name, [])) };
}

const RENDERED = [
  "command",
  "working_dir",
  "log_location",
  "readiness_probe",
  "liveness_probe",
  "environment",
];

/** Fills in Go's {{.NAME}} and {{"text"}}. `unknown` is told of a key that holds any other action. */
export function withVars(process: Values, vars: Values, unknown: (key: string) => void): Values {
  return mapValues(process, (value, key) => {
    if (!RENDERED.includes(key) || (key === "command" && process.is_template_disabled)) return value;
    return mapStrings(value, (text) =>
      text.replace(
        /\{\{\s*(?:\.(\w+)|"([^"\\]*)"|`([^`]*)`)\s*\}\}|\{\{/g,
        (whole, name?: string, quoted?: string, raw?: string) => {
          const result = name === undefined ? (quoted ?? raw) : scalarText(vars[name]);
          if (result === undefined && key !== "environment") unknown(key);
          return result ?? whole;
        },
      ),
    );
  });
}
