import type { Command } from "commander";
import { ScaleChildResponseSchema } from "../../gen/heartwood/supervisor/v1/supervisor_pb.ts";
import { MAX_REPLICAS } from "../../lib/config/keys/child.ts";
import { awaitChange, type ChangeOptions, reportOutcome, withNoWait } from "../change.ts";
import { wholeNumber, withClientOptions } from "../options.ts";
import { printChildren } from "../output/children.ts";
import { inert, print, printJson } from "../output/terminal.ts";
import { UNTIL_DONE, withSupervisor } from "../supervisor.ts";

export function scaleCommand(program: Command): void {
  const command = program
    .command("scale")
    .description("change a child's number of replicas, until `down` or until the file's number changes")
    .argument("<path>", "a program; one with no replicas is replaced by PATH.1 and so on")
    .argument("<replicas>", "the new number", wholeNumber(0, MAX_REPLICAS));
  withClientOptions(withNoWait(command)).action((path: string, replicas: number, options: ChangeOptions) =>
    withSupervisor(options, async (supervisor) => {
      const request = { path, replicas, noWait: !options.wait };
      const { children, outcome } = await awaitChange(
        supervisor,
        [path],
        supervisor.scaleChild(request, UNTIL_DONE),
      );
      if (options.json) printJson(ScaleChildResponseSchema, { children, outcome });
      else if (children.length === 0) print(`${inert(path)}: no replicas`);
      else printChildren(children);
      reportOutcome(outcome);
    }),
  );
}
