import { Notifier } from "../../../lib/async/notifier.ts";
import type { Environment } from "../../../lib/config/environment.ts";
import type { ChildConfig, Config, JobConfig } from "../../../lib/config/types.ts";
import type { StoredValue } from "../state/store.ts";
import { programRecipes, type Recipe } from "./recipes.ts";
import { type Effective, effectiveOf, type Settings } from "./settings.ts";

/** The applied config, looked up by path. */
export class AppliedConfig {
  /** Notifies when another config has been applied. */
  readonly changed = new Notifier();
  readonly #stored: StoredValue<Settings | null>;
  readonly #children = new Map<string, ChildConfig>();
  readonly #recipes = new Map<string, Recipe>();
  #jobs = new Map<string, JobConfig>();
  #settings: Settings;
  #effective: Effective;

  /** `inFile` is the config that the file alone resolves to. Passing it saves resolving the file again. */
  constructor(stored: StoredValue<Settings | null>, settings: Settings, inFile?: Config) {
    this.#stored = stored;
    this.#settings = settings;
    const isBare = inFile && settings.added.length + settings.scales.length === 0;
    this.#effective = isBare ? { config: inFile, dormant: new Map() } : effectiveOf(settings);
    stored.set(settings);
    this.#index();
  }

  get settings(): Settings {
    return this.#settings;
  }

  get config(): Config {
    return this.#effective.config;
  }

  /** The added children that cannot be run, each with a sentence that says why. */
  get dormant(): Map<string, string> {
    return new Map(
      [...this.#effective.dormant].map(([path, why]) => [
        path,
        `the added child ${path} is not run, because ${why}; \`heartwood remove ${path}\` forgets it`,
      ]),
    );
  }

  /** A program, one of its replicas, or a supervisor. */
  child(path: string): ChildConfig | undefined {
    return this.#children.get(path) ?? this.#recipes.get(path)?.program;
  }

  job(name: string): JobConfig | undefined {
    return this.#jobs.get(name);
  }

  recipe(path: string): Recipe | undefined {
    return this.#recipes.get(path);
  }

  /** Stores the settings first, and throws if that cannot be done. */
  apply(settings: Settings, effective: Effective): void {
    this.#stored.commit(settings);
    this.#settings = settings;
    this.#effective = effective;
    this.#index();
    this.changed.notify();
  }

  /** Stores the settings for the next `up`, without applying them now. */
  leave(settings: Settings): void {
    this.#stored.set(settings);
  }

  #index(): void {
    this.#children.clear();
    this.#recipes.clear();
    this.#jobs = new Map(this.config.jobs.map((job) => [job.name, job]));
    const { added, envRevisions } = this.#settings;
    const addedAt = new Map(added.map((child) => [child.path, child]));
    const visit = (child: ChildConfig, above?: Environment): void => {
      this.#children.set(child.path, child);
      const inherited = addedAt.has(child.path) ? addedAt.get(child.path)?.environment : above;
      if (child.kind === "supervisor") for (const inner of child.children) visit(inner, inherited);
      else
        for (const recipe of programRecipes(this.config, child, envRevisions))
          this.#recipes.set(recipe.path, inherited ? { ...recipe, inherited } : recipe);
    };
    visit(this.config.root);
  }
}
