import type { Command } from "commander";
import { ExportConfigResponseSchema } from "../../gen/heartwood/supervisor/v1/supervisor_pb.ts";
import { reachesOwnInstance } from "../locate.ts";
import { type ClientOptions, withClientOptions } from "../options.ts";
import { inert, printJson, write } from "../output/terminal.ts";
import { withSupervisor } from "../supervisor.ts";

export function exportCommand(program: Command): void {
  const command = program
    .command("export")
    .description("print the running tree as a config, with what was added and scaled")
    .setOptionValue("skipsEmpty", true);
  withClientOptions(command).action((options: ClientOptions) => {
    const isOwn = options.address === undefined && reachesOwnInstance(options);
    return withSupervisor(options, async (supervisor) => {
      const response = await supervisor.exportConfig({});
      if (options.json) return printJson(ExportConfigResponseSchema, response);
      const { yaml, notes, addedPaths } = response;
      await write(process.stdout.isTTY ? yaml.split("\n").map(inert).join("\n") : yaml);
      // On a terminal they have just been shown, as the file's first lines.
      if (!process.stdout.isTTY) for (const note of notes) console.error(inert(note));
      if (isOwn && addedPaths.length > 0)
        console.error(
          `Your own instance still has these children. Before you run \`up\` on this config, remove each, as in \`heartwood remove ${inert(addedPaths[0] ?? "")} --own\`, or it will run twice.`,
        );
    });
  });
}
