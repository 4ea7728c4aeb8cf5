import { Bell } from "../../../lib/async/bell.ts";
import type { ChildConfig, Config, JobConfig } from "../../../lib/config/types.ts";
import type { Cell } from "../state/store.ts";
import { programRecipes, type Recipe } from "./recipes.ts";
import { type Effective, effectiveOf, type Settings } from "./settings.ts";

/** The applied config, looked up by path. */
export class Catalog {
  /** Rings when another config has been applied. */
  readonly changed = new Bell();
  readonly #cell: Cell<Settings | null>;
  readonly #children = new Map<string, ChildConfig>();
  readonly #recipes = new Map<string, Recipe>();
  #jobs = new Map<string, JobConfig>();
  #settings: Settings;
  #effective: Effective;

  /** `inFile` is what the settings' file resolves to by itself, if that is at hand. */
  constructor(cell: Cell<Settings | null>, settings: Settings, inFile?: Config) {
    this.#cell = cell;
    this.#settings = settings;
    const isBare = inFile && settings.added.length + settings.scales.length === 0;
    this.#effective = isBare ? { config: inFile, dormant: new Map() } : effectiveOf(settings);
    cell.set(settings);
    this.#index();
  }

  get settings(): Settings {
    return this.#settings;
  }

  get config(): Config {
    return this.#effective.config;
  }

  get warnings(): string[] {
    return [...this.#effective.dormant].map(
      ([path, why]) =>
        `the added child ${path} is not run, because ${why}; \`heartwood remove ${path}\` forgets it`,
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
    this.#cell.commit(settings);
    this.#settings = settings;
    this.#effective = effective;
    this.#index();
    this.changed.ring();
  }

  /** Sets what the next `up` finds. */
  leave(settings: Settings): void {
    this.#cell.set(settings);
  }

  #index(): void {
    this.#children.clear();
    this.#recipes.clear();
    this.#jobs = new Map(this.config.jobs.map((job) => [job.name, job]));
    const visit = (child: ChildConfig): void => {
      this.#children.set(child.path, child);
      if (child.kind === "supervisor") child.children.forEach(visit);
      else for (const recipe of programRecipes(this.config, child)) this.#recipes.set(recipe.path, recipe);
    };
    visit(this.config.root);
  }
}
