import type { Command } from "commander";
import { SendKeysResponseSchema } from "../../../gen/heartwood/supervisor/v1/terminals_pb.ts";
import { type ClientOptions, withClientOptions } from "../../options.ts";
import { printJson } from "../../output/terminal.ts";
import { withSupervisor } from "../../supervisor.ts";

/** The supervisor pauses between keys, and lets callers take turns. */
export const TYPING = { deadlineMs: 30_000 } as const;

interface KeysOptions extends ClientOptions {
  readonly key?: readonly string[];
  readonly enter?: boolean;
}

export function keysCommand(program: Command): void {
  const command = program
    .command("keys")
    .description("type into a child's terminal")
    .argument("<path>", "a child with `tty`")
    .argument("[text]", "typed as it is, before any key")
    .option(
      "--key <name>",
      "press a key, such as C-c, Escape, Tab, Up or F1; repeat it for more",
      (name: string, earlier: readonly string[] = []) => [...earlier, name],
    )
    .option("--enter", "press Enter at the end");
  withClientOptions(command).action((path: string, text: string | undefined, options: KeysOptions) =>
    withSupervisor(options, async (supervisor) => {
      const keys = [...(options.key ?? []), ...(options.enter ? ["Enter"] : [])];
      const response = await supervisor.sendKeys({ path, text, keys }, TYPING);
      if (options.json) printJson(SendKeysResponseSchema, response);
    }),
  );
}
