// A process loads some of its code only when it first needs it. By then its installation may have been removed, or
// replaced by another version.
import { openSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { compileFunction } from "node:vm";
import { attempt } from "../errors.ts";

export type Require = (name: string) => unknown;

/** Returns what gives the file's present text at any later time. A file that is missing fails only when it is needed. */
export function hold(file: string): () => string {
  // Windows does not let a file be replaced while it is open.
  const isWindows = process.platform === "win32";
  const fd = isWindows ? undefined : attempt(() => openSync(file, "r"));
  let text = isWindows ? attempt(() => readFileSync(file, "utf8")) : undefined;
  return () => (text ??= readFileSync(fd ?? file, "utf8"));
}

/** Adds to `load` the CommonJS bundles of these names in the folder, as they are now. Each runs when it is first asked for. */
export function withHeldModules(load: Require, folder: string, names: readonly string[]): Require {
  const texts = new Map(names.map((name) => [name, hold(join(folder, name))]));
  const loaded = new Map<string, unknown>();
  return (name) => {
    const text = texts.get(name);
    if (!text) return load(name);
    if (!loaded.has(name)) {
      const module = { exports: {}, filename: join(folder, name) };
      const run = compileFunction(text(), ["module", "exports", "require"], { filename: module.filename });
      run(module, module.exports, load);
      loaded.set(name, module.exports);
    }
    return loaded.get(name);
  };
}
