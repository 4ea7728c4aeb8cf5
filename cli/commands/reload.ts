import type { Command } from "commander";
import { ChangeKind, ReloadResponseSchema } from "../../gen/heartwood/supervisor/v1/supervisor_pb.ts";
import { CommandError, EXIT } from "../exit.ts";
import { findConfigFile, isSameFile } from "../locate.ts";
import { type ClientOptions, withClientOptions } from "../options.ts";
import { hasFailed, printOutcome, throwIfAnyFailed } from "../output/children.ts";
import { inert, print, printJson } from "../output/terminal.ts";
import { UNTIL_DONE, withSupervisor } from "../supervisor.ts";

export function reloadCommand(program: Command): void {
  const command = program
    .command("reload")
    .description("apply the config file's changes, and only those")
    .option("--dry-run", "only show what would change");
  withClientOptions(command).action((options: ClientOptions & { dryRun?: boolean }) =>
    withSupervisor(options, async (supervisor) => {
      const { configFile } = await supervisor.getInstance({});
      if (options.file !== undefined && !isSameFile(findConfigFile(options), configFile)) {
        throw new CommandError(
          `this instance runs ${configFile}; another file takes \`heartwood down\` and \`up\``,
          EXIT.usage,
        );
      }
      const response = await supervisor.reload({ dryRun: options.dryRun }, UNTIL_DONE);
      if (options.json) printJson(ReloadResponseSchema, response);
      else {
        for (const { path, kind, keys } of response.changes) {
          const what = `${options.dryRun ? "would be " : ""}${(ChangeKind[kind] ?? "changed").toLowerCase()}`;
          print(inert(`${path}: ${what}${keys.length > 0 ? ` (${keys.join(", ")})` : ""}`));
        }
        if (response.changes.length === 0) print("Nothing has changed.");
        printOutcome(response.children.filter(hasFailed));
      }
      throwIfAnyFailed(response.children);
    }),
  );
}
