import type { Command } from "commander";
import {
  ListSpendResponseSchema,
  ResetSpendResponseSchema,
} from "../../gen/heartwood/supervisor/v1/spend_pb.ts";
import { allPages } from "../../lib/client/paging.ts";
import { CommandError, EXIT } from "../exit.ts";
import { type ClientOptions, withClientOptions } from "../options.ts";
import { spendTable } from "../output/spend.ts";
import { print, printJson } from "../output/terminal.ts";
import { withSupervisor } from "../supervisor.ts";

const NOTHING = "Nothing has reported any spending, and there is no limit. Add one with the key `spend`.";

export function spendCommand(program: Command): void {
  const command = program
    .command("spend")
    .description("show what has been spent on each meter, and its limit")
    .argument("[path]", "only this child, supervisor, pool or job, and the limits above it")
    .option(
      "--reset",
      "clear the counts at and under the path, so that what rests at its limit starts again",
    );
  withClientOptions(command).action(
    (path: string | undefined, options: ClientOptions & { reset?: boolean }) => {
      if (options.reset && !path)
        throw new CommandError("--reset needs the path whose counts are to be cleared", EXIT.usage);
      return withSupervisor(options, async (supervisor) => {
        const pages = options.reset
          ? [await supervisor.resetSpend({ path })]
          : await allPages((pageToken) => supervisor.listSpend({ path, pageToken }));
        const spend = pages.flatMap((page) => page.spend);
        if (options.json)
          printJson(options.reset ? ResetSpendResponseSchema : ListSpendResponseSchema, { spend });
        else print(spend.length > 0 ? spendTable(spend) : NOTHING);
      });
    },
  );
}
