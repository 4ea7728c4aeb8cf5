import { openSync, readFileSync } from "node:fs";
import { createRequire } from "node:module";
import { compileFunction } from "node:vm";
import { attempt } from "../lib/errors.ts";

/**
 * Returns what loads a CommonJS bundle at its first call. The file is open from now on, so it can still be loaded when
 * the installation has been removed.
 */
export function holdModule<Exports>(file: string): () => Exports {
  const fd = attempt(() => openSync(file, "r"));
  let exports: Exports | undefined;
  let source: string | undefined;
  return () => {
    if (exports) return exports;
    source ??= readFileSync(fd ?? file, "utf8");
    const module = { exports: {}, filename: file };
    compileFunction(source, ["module", "require"], { filename: file })(module, createRequire(file));
    exports = module.exports as Exports;
    return exports;
  };
}
