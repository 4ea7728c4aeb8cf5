import { type Command, Option } from "commander";
import { FORMATS, type Format } from "../import/formats.ts";
import { inert, write } from "../output/terminal.ts";

export function importCommand(program: Command): void {
  program
    .command("import")
    .description("translate a config of PM2, supervisord or process-compose, or a Procfile")
    .argument("<file>", "the file to translate; a JavaScript file is executed")
    .addOption(
      new Option(
        "--format <tool>",
        "the tool that the file is for (default: detected from the file)",
      ).choices(FORMATS),
    )
    .option("--env <name>", "use PM2's env_NAME, as pm2 start --env does")
    .action(async (file: string, options: { format?: Format; env?: string }) => {
      const { importConfig } = await import("../import/import.ts");
      const { yaml, notes } = importConfig(file, process.env, {
        format: options.format,
        profile: options.env,
      });
      await write(yaml);
      for (const note of notes) console.error(`note: ${inert(note)}`);
    });
}
