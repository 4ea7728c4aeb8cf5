// The tools that --allow-changes adds. Only `keys` can run a command that is not in the tree, by typing it into a shell.
import { z } from "zod";
import { RestartService } from "../../gen/heartwood/restart/v1/restart_pb.ts";
import { NO_ANSWER, RpcError } from "../../lib/rpc/errors.ts";
import { KEY_NAMES } from "../../lib/terminal/keys.ts";
import { requireStarted } from "../change.ts";
import { TYPING } from "../commands/terminal/keys.ts";
import type { Connection } from "../connection.ts";
import { CommandError } from "../exit.ts";
import { childrenTable } from "../output/children.ts";
import { kindName } from "../output/on-call.ts";
import { inert } from "../output/terminal.ts";
import { supervisorOf } from "../supervisor.ts";
import { Excerpt } from "./answer.ts";
import { type Tool, tool } from "./tool.ts";

/** MCP clients commonly give up after a minute. */
const WAIT_MS = 45_000;

const PATH = z
  .string()
  .min(1)
  .max(1000)
  .describe(
    "A child (app/loop), a replica (app/loop.3), a subtree (app) or pools/NAME, as `status` lists it",
  );

async function control(
  connection: Connection,
  verb: "start" | "stop" | "restart",
  request: { path: string; rolling?: boolean },
  signal: AbortSignal,
): Promise<Excerpt> {
  const supervisor = await supervisorOf(connection);
  try {
    const { children, outcome } = await supervisor[`${verb}Child`](request, { signal, deadlineMs: WAIT_MS });
    requireStarted(outcome);
    const kills = (outcome?.kills ?? []).map(({ path, message }) => inert(`${path} ${message}`));
    return Excerpt.of([...kills, childrenTable(children)].join("\n"));
  } catch (error) {
    if (!(error instanceof RpcError) || error.reason !== NO_ANSWER.timedOut) throw error;
    throw new CommandError(
      `the ${verb} has not finished in ${WAIT_MS / 1000} s, and may still be under way; \`status\` shows how far it has come`,
    );
  }
}

export const CHANGE_TOOLS: Readonly<Record<string, Tool<Connection>>> = {
  restart: tool({
    description:
      "Stop and start a child, without its siblings and without using its restart budget. It waits until the child is ready, and fails with the cause and the last lines if it is not. Call `why` first: a restart does not mend a bad config or a missing dependency.",
    input: z.strictObject({
      path: PATH,
      rolling: z
        .boolean()
        .optional()
        .describe("Restart one replica at a time, and halt if one does not become ready"),
    }),
    isDestructive: true,
    run: (connection: Connection, request, signal) => control(connection, "restart", request, signal),
  }),
  start: tool({
    description:
      "Start a child that is stopped, failed or in backoff, now. It waits until the child is ready, and fails with the cause if it is not.",
    input: z.strictObject({ path: PATH }),
    run: (connection: Connection, request, signal) => control(connection, "start", request, signal),
  }),
  stop: tool({
    description:
      "Stop a child and keep it stopped until someone starts it. Use it on a child that is doing harm.",
    input: z.strictObject({ path: PATH }),
    isDestructive: true,
    run: (connection: Connection, request, signal) => control(connection, "stop", request, signal),
  }),
  keys: tool({
    description:
      "Type into the terminal of a child with `tty`: first the text, then each of the keys, then Enter. The program acts on it as on a person's typing, so call `screen` before to see what it is asking, and after to see what came of it.",
    input: z.strictObject({
      path: PATH,
      text: z.string().optional().describe("Typed as it is"),
      keys: z.array(z.string()).optional().describe(`Keys to press, such as C-c. The names are ${KEY_NAMES}`),
      enter: z.boolean().optional().describe("Press Enter at the end"),
    }),
    isDestructive: true,
    async run(connection: Connection, { path, text, keys = [], enter }, signal) {
      const request = { path, text, keys: enter ? [...keys, "Enter"] : keys };
      await (await supervisorOf(connection)).sendKeys(request, { ...TYPING, signal });
      return Excerpt.of("It was typed.");
    },
  }),
  ack: tool({
    description:
      "Acknowledge the open incidents of a child or subtree. People are then no longer reminded of them, so use it only for what you are dealing with.",
    input: z.strictObject({
      path: PATH,
      note: z.string().max(500).optional().describe("What you found and did, for whoever looks next"),
    }),
    async run(connection: Connection, request, signal) {
      const client = await connection.client("restart-manager", RestartService);
      const { incidents, storeProblem } = await client.acknowledgeIncidents(request, { signal });
      const lines = incidents.map((each) => `${each.path}: acknowledged (${kindName(each)})`);
      if (storeProblem) lines.unshift(`A restart of Heartwood may undo this: ${storeProblem}`);
      return Excerpt.of(lines.map(inert).join("\n"));
    },
  }),
};
