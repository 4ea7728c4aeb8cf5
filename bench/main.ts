// npm run bench [-- PART…]. The tables go to stdout as Markdown, and progress to stderr.
import { mkdtempSync, rmSync } from "node:fs";
import { availableParallelism, release, tmpdir } from "node:os";
import { join } from "node:path";
import { DEPLOYING_TARGETS, measureDeploying } from "./deploying/deploying.ts";
import { tableOf } from "./report.ts";
import { measureSupervising, SUPERVISING_TARGETS } from "./supervising/supervising.ts";
import { measureGroups } from "./tasks/groups.ts";
import { TASK_TARGETS } from "./tasks/targets.ts";
import { measureQueueDepth, measureTasks } from "./tasks/tasks.ts";
import { CROWD_TARGETS, measureCrowd } from "./watching/crowd.ts";
import { measureWatching } from "./watching/watching.ts";

const PARTS: Readonly<Record<string, (scratch: string) => Promise<string>>> = {
  supervising: async (scratch) => tableOf(await measureSupervising(scratch), SUPERVISING_TARGETS),
  tasks: async (scratch) => tableOf(await measureTasks(scratch), TASK_TARGETS),
  queue: async (scratch) => tableOf(await measureQueueDepth(scratch)),
  groups: async (scratch) => tableOf(await measureGroups(scratch)),
  deploying: async (scratch) => tableOf(await measureDeploying(scratch), DEPLOYING_TARGETS),
  watching: async (scratch) => tableOf(await measureWatching(scratch)),
  crowd: async (scratch) => tableOf(await measureCrowd(scratch), CROWD_TARGETS),
};

const chosen = process.argv.length > 2 ? process.argv.slice(2) : Object.keys(PARTS);
const unknown = chosen.find((name) => !Object.hasOwn(PARTS, name));
if (unknown !== undefined || process.platform !== "linux") {
  console.error(`The benchmark runs on Linux, and its parts are ${Object.keys(PARTS).join(", ")}.`);
  process.exit(2);
}

const scratch = mkdtempSync(join(tmpdir(), "heartwood-bench-"));
process.on("exit", () => rmSync(scratch, { recursive: true, force: true }));
console.log(`Linux ${release()}, ${availableParallelism()} cores, Node.js ${process.versions.node}`);
for (const name of chosen) console.log(`\n## ${name}\n\n${await PARTS[name]?.(scratch)}`);
