// Each entry point in dist/ is this script. It runs the bundle of its own name from V8's code cache.
import { readFileSync } from "node:fs";
import { basename, join } from "node:path";
import { pathToFileURL } from "node:url";
import { Script } from "node:vm";
import { placesOf, readCache, writeCache } from "./code-cache.ts";
import { type Require, withHeldModules } from "./held-modules.ts";
import { importFile } from "./import-file.ts";

/** By then a service has run the code that it starts with, and that is what the cache will hold. */
const WARM_MS = 2000;

/** A bundle names the files that it loads on demand, and is given its `require`. */
type Bundle = (
  requireWith: (onDemand: readonly string[]) => Require,
  url: string,
  importer: typeof importFile,
) => Promise<void>;

let hasUsualFlags = false;

function usualOf(flag: string): string {
  if (flag.includes("=")) return flag.replace(/=.*/, "=0");
  return flag.startsWith("--no-") ? `--${flag.slice(5)}` : `--no-${flag.slice(2)}`;
}

/**
 * V8 refuses a code cache that was made under other flags, also the one that Node.js has for its own modules.
 * So a service's flags are reset while code is loaded or saved.
 */
function underUsualFlags<T>(work: () => T): T {
  const flags = process.execArgv.filter((flag) =>
    /^--((max-semi|initial-old)-space-size=|heap-growing-percent=|expose-gc$|no-(opt|sparkplug)$)/.test(flag),
  );
  if (flags.length === 0 || hasUsualFlags) return work();
  const { setFlagsFromString } = require("node:v8") as typeof import("node:v8");
  for (const flag of flags) setFlagsFromString(usualOf(flag));
  hasUsualFlags = true;
  try {
    return work();
  } finally {
    hasUsualFlags = false;
    for (const flag of flags) setFlagsFromString(flag);
  }
}

/** Each command has its own cache. --help and --version share one, since they run no command and accept any name. */
function cacheName(program: string): string {
  const [, , command = ""] = process.argv;
  const onlyAsks = process.argv.some((word) => /^(-h|--help|-V|--version)$/.test(word));
  const part = program === "cli" && /^[a-z]+$/.test(command) && !onlyAsks ? `-${command}` : "";
  return `${program}${part}.${process.platform}.cache`;
}

function compile(program: string): Script {
  const folder = join(__dirname, "bundles");
  const filename = join(folder, `${program}.js`);
  const source = readFileSync(filename).toString("latin1");
  const places = placesOf(folder, cacheName(program), process.env);
  // The first line is a hash of the rest. V8 itself compares only the source's length.
  const hash = source.slice(0, source.indexOf("\n"));
  const { version, arch, execArgv, env } = process;
  const about = Buffer.from(`${JSON.stringify([hash, version, arch, execArgv, env.NODE_OPTIONS])}\n`);
  // V8 copies a cache that is not aligned.
  const key = Buffer.concat([about], Math.ceil(about.length / 8) * 8);
  const cachedData = readCache(places, key);
  const script = new Script(source, { filename, cachedData });
  if (cachedData === undefined) {
    // A failure has run little of the usual code, and a mistyped command must leave no file.
    const save = (exitCode = 0): void => {
      clearTimeout(timer);
      process.off("exit", save);
      if (exitCode === 0) writeCache(places, key, () => underUsualFlags(() => script.createCachedData()));
    };
    const timer = setTimeout(save, WARM_MS).unref();
    process.on("exit", save);
  }
  return script;
}

// Under --jitless, which takes WebAssembly away too, V8 has no compiler that could be turned on.
if (!("WebAssembly" in globalThis))
  process.execArgv = process.execArgv.filter((flag) => !/^--no-(opt|sparkplug)$/.test(flag));

void underUsualFlags(() => {
  const bundle = compile(basename(__filename, ".js")).runInThisContext() as Bundle;
  const load: Require = (name) => underUsualFlags(() => require(name));
  return bundle(
    (names) => withHeldModules(load, __dirname, names),
    pathToFileURL(__filename).href,
    importFile,
  );
});
