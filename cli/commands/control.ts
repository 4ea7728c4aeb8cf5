// start, stop and restart, which differ only in their RPC.
import type { Command } from "commander";
import {
  ChildState,
  RestartChildResponseSchema,
  type StartChildResponse,
  StartChildResponseSchema,
  StopChildResponseSchema,
} from "../../gen/heartwood/supervisor/v1/supervisor_pb.ts";
import { toDuration } from "../../lib/rpc/time.ts";
import { awaitChange, type ChangeOptions, reportOutcome, withNoWait } from "../change.ts";
import { durationMs, withClientOptions } from "../options.ts";
import { printChildren } from "../output/children.ts";
import { printJson } from "../output/terminal.ts";
import { UNTIL_DONE, withSupervisor } from "../supervisor.ts";

const RESPONSES = {
  start: StartChildResponseSchema,
  stop: StopChildResponseSchema,
  restart: RestartChildResponseSchema,
} as const;

function define(command: Command, verb: keyof typeof RESPONSES): void {
  command.argument("<path...>", "a child, a replica, a subtree, pools/NAME, or / for the whole tree");
  withClientOptions(withNoWait(command)).action(
    (paths: string[], options: ChangeOptions & { rolling?: boolean; for?: number }) =>
      withSupervisor(options, async (supervisor) => {
        const [path, ...morePaths] = paths;
        const request = {
          path,
          morePaths,
          rolling: options.rolling,
          duration: toDuration(options.for),
          noWait: !options.wait,
        };
        const { children, outcome } = await awaitChange<Pick<StartChildResponse, "children" | "outcome">>(
          supervisor,
          paths,
          supervisor[`${verb}Child`](request, UNTIL_DONE),
        );
        const hasFailed = (path: string): boolean =>
          outcome?.failures.some((each) => each.path === path) ?? false;
        if (options.json) printJson(RESPONSES[verb], { children, outcome });
        // One that has failed may be on its next try already, which is not what was asked about.
        else
          printChildren(
            children,
            ({ path, state }) =>
              !hasFailed(path) || (state !== ChildState.STARTING && state !== ChildState.RUNNING),
          );
        reportOutcome(outcome);
      }),
  );
}

export function controlCommands(program: Command): void {
  define(
    program.command("start").description("start a child that is stopped, resting, failed or in backoff"),
    "start",
  );
  const stop = program.command("stop").description("stop a child, and keep it stopped");
  define(
    stop.option("--for <duration>", "let it rest for this long, and then start it again", durationMs),
    "stop",
  );
  const restart = program
    .command("restart")
    .description("stop and start a child, without its siblings and without using its restart budget");
  define(
    restart.option("--rolling", "restart one replica at a time, and halt if one does not become ready"),
    "restart",
  );
}
