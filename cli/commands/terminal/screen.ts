import type { Command } from "commander";
import { GetScreenResponseSchema } from "../../../gen/heartwood/supervisor/v1/terminals_pb.ts";
import { type ClientOptions, wholeNumber, withClientOptions } from "../../options.ts";
import { inert, print, printJson } from "../../output/terminal.ts";
import { withSupervisor } from "../../supervisor.ts";

/** The history and the screen, without the empty rows at the bottom. */
export function usedRows({
  history,
  lines,
}: Readonly<Record<"history" | "lines", readonly string[]>>): string[] {
  const rows = [...history, ...lines];
  return rows.slice(0, rows.findLastIndex(Boolean) + 1);
}

export function screenCommand(program: Command): void {
  const command = program
    .command("screen")
    .description("print what a child's terminal shows now, as plain text")
    .argument("<path>", "a child with `tty`")
    .option(
      "--history <rows>",
      "also print this many of the rows that have scrolled off",
      wholeNumber(0, 1000),
    );
  withClientOptions(command).action((path: string, options: ClientOptions & { history?: number }) =>
    withSupervisor(options, async (supervisor) => {
      const response = await supervisor.getScreen({ path, historyRows: options.history });
      if (options.json) printJson(GetScreenResponseSchema, response);
      else for (const row of usedRows(response)) print(inert(row));
    }),
  );
}
