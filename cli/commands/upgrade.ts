import type { Command } from "commander";
import { UpgradeResponseSchema } from "../../gen/heartwood/supervisor/v1/supervisor_pb.ts";
import { sleep } from "../../lib/async/wait.ts";
import { thisInstallation } from "../../lib/instance/installation.ts";
import { CommandError } from "../exit.ts";
import { type ClientOptions, withClientOptions } from "../options.ts";
import { print, printJson } from "../output/terminal.ts";
import { follow, withSupervisor } from "../supervisor.ts";

const POLL_MS = 50;

export function upgradeCommand(program: Command): void {
  const command = program
    .command("upgrade")
    .description("move to the installed version while the children run on");
  withClientOptions(command).action((options: ClientOptions) =>
    withSupervisor(options, async (supervisor, connection) => {
      const before = await supervisor.getInstance({});
      // Our own paths mean nothing on another machine, where the instance loads its installation afresh.
      const { folder, node } = connection.local ? thisInstallation() : { folder: "", node: "" };
      const response = await supervisor.upgrade({ installDir: folder, node });
      let after = before;
      let summary = "";
      await follow(connection, async (next) => {
        for (
          after = await next.getInstance({});
          after.pid === before.pid || !after.servicesReady;
          after = await next.getInstance({})
        )
          await sleep(POLL_MS);
        ({ summary } = await next.explainChild({ path: "system/supervisor" }));
      });
      if (summary === "") throw new CommandError("Heartwood shut down during the upgrade");
      if (summary.includes("the upgrade failed"))
        throw new CommandError(`version ${after.version} is running again: ${summary}`);
      if (options.json) printJson(UpgradeResponseSchema, response);
      else print(`Heartwood ${after.version} has taken over from ${before.version}.`);
    }),
  );
}
