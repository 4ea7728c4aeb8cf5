import { type Store, StoredMap } from "../state/store.ts";
import type { Step } from "../tree/step.ts";
import { definitionOf, type Recipe } from "./recipes.ts";

/**
 * The older recipes of replicas that a roll has yet to reach, and of children whose replacement has failed. The config
 * no longer has them, so they are stored.
 */
export class KeptRecipes {
  readonly #recipes: StoredMap<Recipe>;

  constructor(store: Store) {
    this.#recipes = new StoredMap(store, "kept-recipe");
  }

  get(path: string): Recipe | undefined {
    return this.#recipes.rows.get(path);
  }

  /** Call it before the step's spawns look up their recipes. `running` gives the recipe of a child's live run. */
  follow({ tree, changed }: Step, running: (path: string, definition: string) => Recipe | undefined): void {
    for (const path of changed) {
      const keeps = tree.nodes.get(path)?.keeps;
      const known = this.#recipes.rows.get(path);
      if (known ? definitionOf(known) === keeps : keeps === undefined) continue;
      this.#recipes.set(path, keeps === undefined ? undefined : running(path, keeps));
    }
  }
}
