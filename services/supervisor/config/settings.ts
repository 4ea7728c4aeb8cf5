// What is applied: the file as it was last read, with the changes made through the API laid over it.
import { dirname } from "node:path";
import type { Environment } from "../../../lib/config/environment.ts";
import type { Template } from "../../../lib/config/filled-values.ts";
import { valueAt } from "../../../lib/config/invalid-keys.ts";
import type { LoadedConfig } from "../../../lib/config/load.ts";
import { describeProblem, type Resolved, resolveConfig } from "../../../lib/config/resolve.ts";
import { type Config, type Diagnostic, keysOf } from "../../../lib/config/types.ts";
import { isMap } from "../../../lib/config/values.ts";
import type { EnvRevisions } from "./recipes.ts";

type Written = Readonly<Record<string, unknown>>;

export interface AddedChild {
  readonly path: string;
  readonly definition: Written;
  /** What stood where `definition` has a value that was filled in. */
  readonly templates?: readonly Template[];
  readonly requestId: string;
  readonly temporary: boolean;
  /** The environment of the shell that it was added from. It holds secrets, and is never shown. */
  readonly environment?: Environment;
}

export interface Scale {
  readonly path: string;
  readonly replicas: number;
  /** The file's `replicas` when the child was scaled. The scale lapses when that value changes. */
  readonly inFile: unknown;
}

/**
 * The applied config, as it is stored. It keeps the file's own keys and values, so that every later version can read
 * it.
 */
export interface Settings {
  readonly file: string;
  /** The files that are laid over it, in order. */
  readonly overlays?: readonly string[];
  readonly written: Written;
  readonly templates?: readonly Template[];
  readonly added: readonly AddedChild[];
  readonly scales: readonly Scale[];
  readonly envRevisions?: EnvRevisions;
}

export interface Effective {
  readonly config: Config;
  /** Added children that no longer fit the file, with the reason. They are kept, and not run. */
  readonly dormant: ReadonlyMap<string, string>;
}

/** Copies along the way, since a YAML anchor makes several children share one object. */
function withValue(written: unknown, [key, ...rest]: readonly string[], value: unknown): unknown {
  if (key === undefined) return value;
  return { ...(isMap(written) ? written : {}), [key]: withValue(valueAt(written, [key]), rest, value) };
}

function parentOf(path: string): string {
  return path.slice(0, Math.max(path.lastIndexOf("/"), 0));
}

/** The file's content with these children and the scales in it, unless a child has no supervisor to go under. */
export function withChanges(
  settings: Pick<Settings, "written" | "scales">,
  added: readonly Pick<AddedChild, "path" | "definition">[],
): { written: Written } | { problems: Diagnostic[] } {
  let written: unknown = settings.written;
  for (const { path, definition } of added) {
    const parent = parentOf(path);
    if (parent !== "" && valueAt(written, [...keysOf(parent), "children"]) === undefined) {
      return { problems: [{ at: keysOf(parent), message: "is not a supervisor in the config" }] };
    }
    written = withValue(written, keysOf(path), definition);
  }
  for (const { path, replicas } of settings.scales)
    written = withValue(written, [...keysOf(path), "replicas"], replicas);
  return { written: written as Written };
}

function overlay(settings: Settings, added: readonly AddedChild[]): Resolved {
  const changed = withChanges(settings, added);
  return "problems" in changed ? changed : resolveConfig(changed.written, dirname(settings.file));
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

export function withReplicas(child: AddedChild, replicas: number): AddedChild {
  const templates = child.templates?.filter(({ at }) => at[0] !== "replicas");
  return { ...child, definition: { ...child.definition, replicas }, templates };
}

export function replicasInFile(written: Written, path: string): unknown {
  return valueAt(written, [...keysOf(path), "replicas"]) ?? null;
}

/**
 * The settings after the file has been read again. If the file now defines an added child, the file's definition
 * wins.
 */
export function withFile(
  settings: Settings | null,
  { file, overlays }: Pick<Settings, "file" | "overlays">,
  { written, templates }: LoadedConfig,
): Settings {
  return {
    file,
    overlays,
    written,
    templates,
    envRevisions: settings?.envRevisions,
    added: (settings?.added ?? []).filter(({ path }) => valueAt(written, keysOf(path)) === undefined),
    scales: (settings?.scales ?? []).filter(
      ({ path, inFile }) =>
        valueAt(written, [...keysOf(path), "command"]) !== undefined &&
        replicasInFile(written, path) === inFile,
    ),
  };
}

/** The settings that outlast a shutdown. */
export function afterShutdown(settings: Settings, keepScales: boolean): Settings {
  return {
    ...settings,
    added: settings.added.filter((child) => !child.temporary),
    scales: keepScales ? settings.scales : [],
  };
}
