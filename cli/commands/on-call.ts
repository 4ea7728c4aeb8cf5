import type { Command } from "commander";
import {
  AcknowledgeIncidentsResponseSchema,
  CreateMuteResponseSchema,
  DeleteMuteResponseSchema,
  RestartService,
} from "../../gen/heartwood/restart/v1/restart_pb.ts";
import { RpcError } from "../../lib/rpc/errors.ts";
import { toDuration } from "../../lib/rpc/time.ts";
import { withConnection } from "../connection.ts";
import { type ClientOptions, durationMs, withClientOptions } from "../options.ts";
import { describeMute, kindName, renderMutes } from "../output/on-call.ts";
import { inert, print, printJson } from "../output/terminal.ts";
import { checkPath } from "./incidents.ts";

const PATH = "a child, a replica or a subtree; / is everything";

interface NoteOptions extends ClientOptions {
  readonly note?: string;
}

function warnIfNotStored({ storeProblem }: { storeProblem: string }): void {
  if (storeProblem) console.error(`heartwood: a restart may undo this: ${inert(storeProblem)}`);
}

function ackCommand(program: Command): void {
  const command = program
    .command("ack")
    .description("say that you have seen the open incidents, which ends their reminders")
    .argument("<path>", PATH)
    .option("--note <text>", "for whoever looks next");
  withClientOptions(command).action((path: string, options: NoteOptions) =>
    withConnection(options, async (connection) => {
      const client = await connection.client("restart-manager", RestartService);
      const response = await client
        .acknowledgeIncidents({ path, note: options.note })
        .catch(async (error) => {
          if (error instanceof RpcError && error.reason === "NO_OPEN_INCIDENT")
            await checkPath(connection, path);
          throw error;
        });
      if (options.json) printJson(AcknowledgeIncidentsResponseSchema, response);
      else
        for (const each of response.incidents) print(`${inert(each.path)}: acknowledged (${kindName(each)})`);
      warnIfNotStored(response);
    }),
  );
}

function muteCommand(program: Command): void {
  const command = program
    .command("mute")
    .description("send the sinks nothing about a subtree for a time")
    .argument("<path>", PATH)
    .requiredOption("--for <duration>", "how long, such as 30m or 2h; at most 30d", durationMs)
    .option("--note <text>", "why, for whoever looks next");
  withClientOptions(command).action((path: string, options: NoteOptions & { for: number }) =>
    withConnection(options, async (connection) => {
      const client = await connection.client("restart-manager", RestartService);
      // A removed pool has incidents and no place in the tree.
      const { incidents } = await client.listIncidents({ path, pageSize: 1 });
      if (incidents.length === 0) await checkPath(connection, path);
      const response = await client.createMute({
        path,
        duration: toDuration(options.for),
        note: options.note,
      });
      if (options.json) printJson(CreateMuteResponseSchema, response);
      else if (response.mute) print(describeMute(response.mute));
      warnIfNotStored(response);
    }),
  );
}

function unmuteCommand(program: Command): void {
  const command = program
    .command("unmute")
    .description("end a mute now, and send what is still open")
    .argument("<path>", "the path that was muted");
  withClientOptions(command).action((path: string, options: ClientOptions) =>
    withConnection(options, async (connection) => {
      const client = await connection.client("restart-manager", RestartService);
      const response = await client.deleteMute({ path });
      if (options.json) printJson(DeleteMuteResponseSchema, response);
      else {
        print(`The mute of ${inert(path)} has ended.`);
        if (response.remaining.length > 0) print(renderMutes(response.remaining));
      }
      warnIfNotStored(response);
    }),
  );
}

export function onCallCommands(program: Command): void {
  ackCommand(program);
  muteCommand(program);
  unmuteCommand(program);
}
