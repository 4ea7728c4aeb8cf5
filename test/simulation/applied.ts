import { describeProblem, resolveConfig } from "../../lib/config/resolve.ts";
import { plainGroup, plainProcess, planOf } from "../../services/supervisor/config/plan.ts";
import { programRecipes } from "../../services/supervisor/config/recipes.ts";
import { TOP } from "../../services/supervisor/tree/model.ts";

/** A config, put through the real resolver and planner. */
export class Applied {
  readonly config;
  /** For each process's path: that path, and then those of its replica set and its supervisors. */
  readonly lines = new Map<string, string[]>();
  readonly #children = new Map();

  constructor(written) {
    const resolved = resolveConfig(written, "/project");
    if ("problems" in resolved) throw new Error(resolved.problems.map(describeProblem).join("\n"));
    this.config = resolved.config;
    const visit = (child, above: string[]) => {
      const line = [child.path, ...above];
      this.#children.set(child.path, child);
      if (child.kind === "supervisor") for (const inner of child.children) visit(inner, line);
      else
        for (const { path } of programRecipes(this.config, child)) {
          this.#children.set(path, child);
          this.lines.set(path, [...new Set([path, ...line])]);
        }
    };
    visit(this.config.root, []);
  }

  /** Every path of the user's tree, replicas too. */
  get paths(): string[] {
    return [...this.#children.keys()];
  }

  child(path: string) {
    return this.#children.get(path);
  }

  policyOf(path: string) {
    return (this.child(path) ?? this.config.root).restart;
  }

  /** What a reload sends. */
  get rootPlan() {
    return planOf(this.config);
  }

  /** What a supervisor sends as it starts. */
  topPlan(services: readonly string[] = []) {
    const system = services.map((path) => plainProcess(path, "", { role: "system", readyTimeoutMs: 30_000 }));
    return plainGroup(TOP, "one_for_one", [plainGroup("system", "side_by_side", system), this.rootPlan]);
  }
}
