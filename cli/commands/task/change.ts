import { CancelTaskResponseSchema, RetryTaskResponseSchema } from "../../../gen/heartwood/pool/v1/pool_pb.ts";
import type { ClientOptions } from "../../options.ts";
import { print, printJson } from "../../output/terminal.ts";
import { withPoolClient } from "./client.ts";

export async function cancel(id: string, options: ClientOptions): Promise<void> {
  const response = await withPoolClient(options, (client) => client.cancelTask({ id }));
  if (options.json) printJson(CancelTaskResponseSchema, response);
  else print(`${id} is cancelled`);
}

export async function retry(id: string, options: ClientOptions): Promise<void> {
  const response = await withPoolClient(options, (client) => client.retryTask({ id }));
  if (options.json) printJson(RetryTaskResponseSchema, response);
  else print(`${id} is queued again`);
}
