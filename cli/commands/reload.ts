import type { Command } from "commander";
import {
  type Change,
  ChangeKind,
  ReloadResponseSchema,
} from "../../gen/heartwood/supervisor/v1/supervisor_pb.ts";
import { awaitChange, type ChangeOptions, reportOutcome, withNoWait } from "../change.ts";
import { CommandError, EXIT } from "../exit.ts";
import { findConfigFile, isSameFile, type LocateOptions, namedOverlays, nameOfConfig } from "../locate.ts";
import { withClientOptions } from "../options.ts";
import { inert, print, printJson } from "../output/terminal.ts";
import { UNTIL_DONE, withSupervisor } from "../supervisor.ts";

function describe(
  { path, kind, keys, tasksLeft }: Change,
  dryRun: boolean | undefined,
  hasFailed: boolean,
): string {
  const tense = dryRun ? "would be " : hasFailed && kind === ChangeKind.RESTARTED ? "was to be " : "";
  const what = tense + (ChangeKind[kind] ?? "changed").toLowerCase();
  const left = tasksLeft
    ? `, leaving ${tasksLeft} ${tasksLeft === 1 ? "task" : "tasks"} stranded; \`heartwood task --help\` shows how to move or cancel them`
    : "";
  return `${path}: ${what}${keys.length > 0 ? ` (${keys.join(", ")})` : ""}${left}`;
}

/** One file alone only says which instance is meant. */
function namesOtherFiles(options: LocateOptions, configFile: string, overlays: readonly string[]): boolean {
  if (options.file === undefined) return false;
  const named = [findConfigFile(options), ...namedOverlays(options)];
  const running = [configFile, ...overlays];
  if (named.length === 1) return !running.some((file) => isSameFile(file, named[0] ?? ""));
  return (
    named.length !== running.length || named.some((file, index) => !isSameFile(file, running[index] ?? ""))
  );
}

export function reloadCommand(program: Command): void {
  const command = program
    .command("reload")
    .description("apply the config file's changes, and only those")
    .option("--dry-run", "only show what would change");
  withClientOptions(withNoWait(command)).action((options: ChangeOptions & { dryRun?: boolean }) =>
    withSupervisor(options, async (supervisor) => {
      const { configFile, overlayFiles: overlays } = await supervisor.getInstance({});
      if (namesOtherFiles(options, configFile, overlays)) {
        throw new CommandError(
          `this instance runs ${nameOfConfig({ configFile, overlays })}; to use other files, run \`heartwood down\` and then \`up\` with them`,
          EXIT.usage,
        );
      }
      const request = { dryRun: options.dryRun, noWait: !options.wait };
      const response = await awaitChange(supervisor, [], supervisor.reload(request, UNTIL_DONE));
      const { changes, outcome } = response;
      const failed = new Set(outcome?.failures.map(({ path }) => path));
      if (options.json) printJson(ReloadResponseSchema, response);
      else if (changes.length > 0)
        for (const change of changes) print(inert(describe(change, options.dryRun, failed.has(change.path))));
      else
        print(
          outcome?.failures.length ? "The file is the same as at the last reload." : "Nothing has changed.",
        );
      reportOutcome(outcome);
    }),
  );
}
