// For commands that load the YAML parser only when they need it. Import this file lazily, and not the
// package: a bundle's lazy import of a CommonJS package has no named exports.
import { parse } from "yaml";
import { parseBounded, YamlError } from "./bounded-yaml.ts";

export function parseYaml(text: string): unknown {
  return parse(text);
}

function stateDirValue(text: string): unknown {
  try {
    return parseBounded(text).get("state_dir");
  } catch (error) {
    if (error instanceof YamlError) return undefined;
    throw error;
  }
}

/** Reads `state_dir` alone, so that an error elsewhere in the file does not hide a running instance. */
export function stateDirIn(configText: string): string | undefined {
  const line = /^state_dir\s*:.*$/m.exec(configText)?.[0] ?? "";
  const value = stateDirValue(configText) ?? stateDirValue(line);
  return typeof value === "string" || typeof value === "number" ? String(value) : undefined;
}
