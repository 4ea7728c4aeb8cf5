import type { Command } from "commander";
import { ListChildrenResponseSchema } from "../../gen/heartwood/supervisor/v1/supervisor_pb.ts";
import { allPages } from "../../lib/rpc/paging.ts";
import { type ClientOptions, withClientOptions } from "../options.ts";
import { childrenTable } from "../output/children.ts";
import { inert, paint, print, printJson } from "../output/terminal.ts";
import { withSupervisor } from "../supervisor.ts";

export function statusCommand(program: Command): void {
  const command = program
    .command("status")
    .description("show the tree")
    .argument("[path]", "only this child or subtree");
  withClientOptions(command).action((path: string | undefined, options: ClientOptions) =>
    withSupervisor(options, async (supervisor) => {
      const pages = await allPages((pageToken) => supervisor.listChildren({ path, pageToken }));
      const children = pages.flatMap((page) => page.children);
      const { warnings } = pages[0];
      if (options.json) return printJson(ListChildrenResponseSchema, { children, warnings });
      print(childrenTable(children));
      for (const warning of warnings) print(paint("yellow", `Warning: ${inert(warning)}`));
    }),
  );
}
