// Describes a config to the ledger.
import type { ChildConfig, SpendLimit } from "../../../lib/config/types.ts";
import type { AppliedConfig } from "../config/applied-config.ts";
import { digest } from "../config/recipes.ts";
import type { Budget } from "./core/ledger.ts";

/** What it runs, with no name of its own in it. */
function essenceOf(child: ChildConfig): unknown {
  return child.kind === "program" ? [child.command, child.cwd, child.env] : child.children.map(essenceOf);
}

export function budgetOf(applied: AppliedConfig): Budget {
  const { root, pools, jobs } = applied.config;
  const limits = new Map<string, readonly SpendLimit[]>();
  const visit = (child: ChildConfig): void => {
    if (child.spend) limits.set(child.path, child.spend);
    if (child.kind === "supervisor") child.children.forEach(visit);
  };
  visit(root);
  for (const { name, spend } of pools) if (spend) limits.set(`pools/${name}`, spend);
  for (const { name, spend } of jobs) if (spend) limits.set(`jobs/${name}`, spend);
  return {
    limits,
    fingerprintAt(path) {
      const child = applied.child(path);
      if (child) return digest(essenceOf(child));
      const pool = pools.find(({ name }) => path === `pools/${name}`);
      if (pool) return digest(["pool", pool.source, pool.cwd, pool.env]);
      const job = jobs.find(({ name }) => path === `jobs/${name}`);
      return job ? digest(["job", job.command, job.cwd, job.env]) : null;
    },
  };
}
