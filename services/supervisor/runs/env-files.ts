import { statSync } from "node:fs";
import type { Lookup } from "../../../lib/config/env-file.ts";
import { type Environment, readEnvFile } from "../../../lib/config/environment.ts";
import { resolveIn } from "../../../lib/config/paths.ts";
import { fillIn, fillInKnown, valueIn } from "../../../lib/config/variables.ts";
import { digest, type Recipe } from "../config/recipes.ts";
import { type Store, StoredMap } from "../state/store.ts";
import type { Node } from "../tree/model.ts";
import { environmentOf, heartwoodVariables, type LaunchContext } from "./launch.ts";

/** Takes the place of the digest when a file cannot be read, or may have been edited since the run began. */
const UNKNOWN = "unknown";

export function hasEnvFile({ program }: Recipe): boolean {
  return program.env.some((layer) => "file" in layer);
}

/** Remembers what each child's latest run got from its env files, so that a reload can tell whose environment has changed. */
export class EnvFiles {
  readonly #context: LaunchContext;
  /** By path. No value is stored, only a digest. */
  readonly #digests: StoredMap<string>;
  /** By path, that of a run that has yet to take over from the current one. */
  readonly #next: StoredMap<{ readonly run: number; readonly digest?: string }>;

  constructor(context: LaunchContext, store: Store) {
    this.#context = context;
    this.#digests = new StoredMap(store, "environment");
    this.#next = new StoredMap(store, "next-environment");
  }

  /** Call it just before a run reads its files. `replacement` is its id, if it starts beside the current run. */
  note(recipe: Recipe, replacement?: number): void {
    const digest = hasEnvFile(recipe) ? this.#digestOf(recipe) : undefined;
    if (replacement === undefined) this.#set(recipe.path, digest);
    else this.#next.set(recipe.path, { run: replacement, digest });
  }

  /** What a replacement got counts once it has taken over, and never if it has failed. */
  follow({ spec, lastRun, other }: Node): void {
    const next = this.#next.rows.get(spec.path);
    if (!next || next.run === other?.run) return;
    if (next.run === lastRun) this.#set(spec.path, next.digest);
    this.#next.set(spec.path, undefined);
  }

  /**
   * Fills in the digest of a run that an older version of Heartwood started without storing one. The files are
   * trusted only if they have not changed since the run began.
   */
  noteIfMissing(recipe: Recipe, startedWallMs?: number): void {
    if (hasEnvFile(recipe) && !this.#digests.rows.has(recipe.path))
      this.#set(recipe.path, this.#digestOf(recipe, startedWallMs));
  }

  forget(path: string): void {
    this.#set(path, undefined);
    if (this.#next.rows.has(path)) this.#next.set(path, undefined);
  }

  /** A file that cannot be read now is no change, since no new run could start with it. */
  hasChanged(recipe: Recipe): boolean {
    const before = this.#digests.rows.get(recipe.path);
    return before !== undefined && ![before, UNKNOWN].includes(this.#digestOf(recipe));
  }

  #set(path: string, value: string | undefined): void {
    if (this.#digests.rows.get(path) !== value) this.#digests.set(path, value);
  }

  /**
   * Covers the variables that the config sets, as they end up, so a comment or an overridden value changes nothing.
   * A reference to any other variable stays unfilled: those differ from run to run, or from login to login.
   */
  #digestOf(recipe: Recipe, unchangedSinceWallMs?: number): string {
    const { folder, program } = recipe;
    const fixed = heartwoodVariables(this.#context, recipe, 0);
    const configured: Record<string, string> = {};
    const set = (name: string, value: string): void => {
      if (!Object.hasOwn(fixed, name)) configured[name] = value;
    };
    const lookUp: Lookup = (name, inFile) =>
      (Object.hasOwn(fixed, name) ? undefined : (inFile ?? valueIn(configured, name))) ?? `\0${name}\0`;
    try {
      for (const [index, layer] of program.env.entries()) {
        if ("values" in layer) {
          for (const [name, template] of Object.entries(layer.values))
            set(name, fillInKnown(template, configured));
          continue;
        }
        const env: Environment = layer.file.includes("${")
          ? environmentOf(
              this.#context,
              { ...recipe, program: { ...program, env: program.env.slice(0, index) } },
              0,
            )
          : {};
        for (const [name, value] of Object.entries(readEnvFile(folder, layer.file, env, lookUp)))
          set(name, value);
        const file = resolveIn(folder, fillIn(layer.file, env));
        if (unchangedSinceWallMs !== undefined && statSync(file).mtimeMs > unchangedSinceWallMs)
          return UNKNOWN;
      }
    } catch {
      return UNKNOWN;
    }
    return digest([this.#context.instance.seed, configured]);
  }
}
