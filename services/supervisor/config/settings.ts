// What is applied: the file as it was last read, with the changes made through the API laid over it.
import { dirname } from "node:path";
import { describeProblem, type Resolved, resolveConfig } from "../../../lib/config/resolve.ts";
import { type Config, keysOf } from "../../../lib/config/types.ts";
import { isMap } from "../../../lib/config/values.ts";

type Written = Readonly<Record<string, unknown>>;

export interface AddedChild {
  readonly path: string;
  readonly definition: Written;
  readonly requestId: string;
  readonly temporary: boolean;
}

export interface Scale {
  readonly path: string;
  readonly replicas: number;
  /** What the file said then. The scale lapses when that changes. */
  readonly inFile: unknown;
}

/** It is stored in the config file's own terms, which every later version reads. */
export interface Settings {
  readonly file: string;
  readonly written: Written;
  readonly added: readonly AddedChild[];
  readonly scales: readonly Scale[];
}

export interface Effective {
  readonly config: Config;
  /** Added children that no longer fit the file, with the reason. They are kept, and not run. */
  readonly dormant: ReadonlyMap<string, string>;
}

export function writtenAt(written: unknown, keys: readonly string[]): unknown {
  return keys.reduce(
    (value, key) => (isMap(value) && Object.hasOwn(value, key) ? value[key] : undefined),
    written,
  );
}

/** Copies along the way, since a YAML anchor makes several children share one object. */
function withValue(written: unknown, [key, ...rest]: readonly string[], value: unknown): unknown {
  if (key === undefined) return value;
  return { ...(isMap(written) ? written : {}), [key]: withValue(writtenAt(written, [key]), rest, value) };
}

function parentOf(path: string): string {
  return path.slice(0, Math.max(path.lastIndexOf("/"), 0));
}

function overlay(settings: Settings, added: readonly AddedChild[]): Resolved {
  let written: unknown = settings.written;
  for (const { path, definition } of added) {
    const parent = parentOf(path);
    if (parent !== "" && writtenAt(written, [...keysOf(parent), "children"]) === undefined) {
      return { problems: [{ at: keysOf(parent), message: "is not a supervisor in the config" }] };
    }
    written = withValue(written, keysOf(path), definition);
  }
  for (const { path, replicas } of settings.scales)
    written = withValue(written, [...keysOf(path), "replicas"], replicas);
  return resolveConfig(written, dirname(settings.file));
}

/** Throws if the file and its scales do not resolve. */
export function effectiveOf(settings: Settings): Effective {
  const whole = overlay(settings, settings.added);
  if ("config" in whole) return { config: whole.config, dormant: new Map() };
  const bare = overlay(settings, []);
  if ("problems" in bare) throw new Error(bare.problems.map(describeProblem).join("\n"));
  let { config } = bare;
  const fitting: AddedChild[] = [];
  const dormant = new Map<string, string>();
  for (const child of settings.added) {
    const resolved = overlay(settings, [...fitting, child]);
    if ("problems" in resolved) dormant.set(child.path, resolved.problems.map(describeProblem).join("\n"));
    else {
      fitting.push(child);
      config = resolved.config;
    }
  }
  return { config, dormant };
}

export function replicasInFile(written: Written, path: string): unknown {
  return writtenAt(written, [...keysOf(path), "replicas"]) ?? null;
}

/** The settings once the file has been read again. A child that the file now has is the file's. */
export function withFile(settings: Settings | null, file: string, written: Written): Settings {
  return {
    file,
    written,
    added: (settings?.added ?? []).filter(({ path }) => writtenAt(written, keysOf(path)) === undefined),
    scales: (settings?.scales ?? []).filter(
      ({ path, inFile }) =>
        writtenAt(written, [...keysOf(path), "command"]) !== undefined &&
        replicasInFile(written, path) === inFile,
    ),
  };
}

/** What outlasts a shutdown. */
export function afterShutdown(settings: Settings, keepScales: boolean): Settings {
  return {
    ...settings,
    added: settings.added.filter((child) => !child.temporary),
    scales: keepScales ? settings.scales : [],
  };
}
