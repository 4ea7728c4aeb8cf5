import type { Command } from "commander";
import { withClientOptions } from "../options.ts";

export function poolsCommand(program: Command): void {
  withClientOptions(program.command("pools").description("show each pool's workers and queue")).action(
    async (options) => (await import("./task/list-pools.ts")).listPools(options),
  );
}
