import { type Command, InvalidArgumentError, Option } from "commander";
import {
  ListChildrenResponseSchema,
  SupervisorService,
} from "../../../gen/heartwood/supervisor/v1/supervisor_pb.ts";
import { withConnection } from "../../connection.ts";
import { type ClientOptions, durationMs, withClientOptions } from "../../options.ts";
import { print, printJson } from "../../output/terminal.ts";
import { readTree, renderTree } from "./tree.ts";

const USUAL_INTERVAL_MS = 1000;
const SHORTEST_INTERVAL_MS = 100;

interface StatusOptions extends ClientOptions {
  readonly watch?: boolean;
  readonly interval?: number;
}

function intervalMs(text: string): number {
  if (durationMs(text) >= SHORTEST_INTERVAL_MS) return durationMs(text);
  throw new InvalidArgumentError(`It must be at least ${SHORTEST_INTERVAL_MS}ms.`);
}

export function statusCommand(program: Command): void {
  const command = program
    .command("status")
    .description("show the tree: each child's state, restarts, CPU and memory")
    .argument("[path]", "only this child or subtree")
    .option("-w, --watch", "keep it up to date, until q or Ctrl-C")
    .addOption(
      new Option("--interval <duration>", "watch, and refresh this often (default: 1s)")
        .argParser(intervalMs)
        .implies({ watch: true }),
    );
  withClientOptions(command).action((path: string | undefined, options: StatusOptions) =>
    withConnection(options, async (connection) => {
      const tree = await connection.read("supervisor", SupervisorService, (client) => readTree(client, path));
      if (options.watch) {
        const { watchTree } = await import("./watch.ts");
        const { json, interval = USUAL_INTERVAL_MS } = options;
        await watchTree(connection, tree, { path, json, intervalMs: interval });
      } else if (options.json) printJson(ListChildrenResponseSchema, tree);
      else print(renderTree(tree));
    }),
  );
}
