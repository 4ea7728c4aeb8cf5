import { dirname, join } from "node:path";
import { fileURLToPath } from "node:url";
import manifest from "../../package.json" with { type: "json" };
import type { ServiceName } from "./endpoints.ts";

export const VERSION: string = manifest.version;

export type EntryPoint = ServiceName | "launcher" | "worker" | "worker-thread" | "interrupt";

/** Code that a command loads only when it needs it, so that the other commands start no slower. */
export type Module = "mcp" | "stored-supervisor" | "stored-restart-manager";

/** A built copy of Heartwood, and the Node.js that runs it. */
export interface Installation {
  readonly node: string;
  readonly folder: string;
}

/** The copy that is running this code. The build puts every bundle and chunk in one folder. */
export function thisInstallation(): Installation {
  return { node: process.execPath, folder: dirname(fileURLToPath(import.meta.url)) };
}

export function entryFile(installation: Installation, entry: EntryPoint): string {
  return join(installation.folder, `${entry}.js`);
}

export function moduleFile(installation: Installation, name: Module): string {
  return join(installation.folder, `${name}.mjs`);
}

/** The script of the thread that searches logs. */
export function logSearchFile(installation: Installation): string {
  return join(installation.folder, "log-search.cjs");
}

/** A larger young heap is quicker in a burst of starts or tasks, and V8 shrinks it again at rest. */
const YOUNG_HEAP_MB: Readonly<Partial<Record<EntryPoint, number>>> = {
  supervisor: 8,
  "pool-manager": 16,
  gateway: 16,
};

/** It starts with no full collection on the way to its first child, and shrinks its young heap itself. */
const SUPERVISOR_FLAGS = ["--initial-old-space-size=32", "--expose-gc"];

/** The compilers that a process starts without. See compilers.ts. */
const COMPILERS_OFF: Readonly<Partial<Record<EntryPoint, readonly string[]>>> = {
  launcher: ["--no-opt", "--no-sparkplug"],
  supervisor: ["--no-opt", "--no-sparkplug"],
  "heartbeat-collector": ["--no-opt"],
  "restart-manager": ["--no-opt", "--no-sparkplug"],
  "pool-manager": ["--no-opt", "--no-sparkplug"],
  gateway: ["--no-opt", "--no-sparkplug"],
};

/**
 * The command that runs a service or the launcher. A small young heap and a single background thread save
 * about 10 MB in each, and an old heap that grows in small steps keeps tens of megabytes of garbage from piling up.
 */
export function serviceCommand(installation: Installation, entry: ServiceName | "launcher"): string[] {
  return [
    installation.node,
    `--max-semi-space-size=${YOUNG_HEAP_MB[entry] ?? 1}`,
    "--v8-pool-size=1",
    "--heap-growing-percent=30",
    ...(entry === "supervisor" ? SUPERVISOR_FLAGS : []),
    ...(COMPILERS_OFF[entry] ?? []),
    "--no-warnings",
    entryFile(installation, entry),
  ];
}
