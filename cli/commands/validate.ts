import type { Command } from "commander";
import { bareNamesIn } from "../../lib/config/bare-names.ts";
import { cronWarnings } from "../../lib/config/cron.ts";
import { keysOf, programsOf } from "../../lib/config/types.ts";
import { counted } from "../../lib/wording.ts";
import { findConfigFiles, loadConfigOrExit } from "../load-config.ts";
import { type LocateOptions, nameOfConfig } from "../locate.ts";
import { withLocateOptions } from "../options.ts";
import { inert, print } from "../output/terminal.ts";

export function validateCommand(program: Command): void {
  const command = program.command("validate").description("check the config, and start nothing");
  withLocateOptions(command).action(async (options: LocateOptions) => {
    const files = await findConfigFiles(options);
    const { root, pools, jobs } = (await loadConfigOrExit(files)).config;
    const places = [
      ...programsOf(root).map((program) => [keysOf(program.path).join("."), program] as const),
      ...jobs.map((job) => [`jobs.${job.name}`, job] as const),
      ...pools.map((pool) => [`worker_pools.${pool.name}`, { ...pool, command: null }] as const),
    ];
    const searched = new Set<object>();
    for (const [place, program] of places)
      for (const text of bareNamesIn(program, searched)) console.error(inert(`warning: ${place}.${text}`));
    for (const { name, schedule } of jobs)
      for (const text of schedule ? cronWarnings(schedule) : [])
        console.error(inert(`warning: jobs.${name}.${text}`));
    const processes = programsOf(root).reduce((sum, { replicas }) => sum + (replicas ?? 1), 0);
    const parts = `${counted(processes, "process", "processes")}, ${counted(pools.length, "pool")}`;
    print(`${inert(nameOfConfig(files))} is valid: ${parts} and ${counted(jobs.length, "job")}.`);
  });
}
