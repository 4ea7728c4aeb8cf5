// Passes reports of spending on to the supervisor. Each is answered with 200 only once it is on disk.
import { randomUUID } from "node:crypto";
import type { IncomingMessage, ServerResponse } from "node:http";
import { SupervisorService } from "../../../gen/heartwood/supervisor/v1/supervisor_pb.ts";
import { Retry } from "../../../lib/client/retry.ts";
import { messageOf } from "../../../lib/errors.ts";
import type { Client } from "../../../lib/rpc/client.ts";
import { isInterruption, RpcError, Status } from "../../../lib/rpc/errors.ts";
import type { Service } from "../../../lib/service/service.ts";
import { reportProblem } from "../../../lib/spend/amount.ts";
import { queryOf, queryProblem } from "./query.ts";
import { sendText } from "./respond.ts";

/** Long enough for the supervisor to be replaced, since `curl` does not try again unless it is told to. */
const PATIENCE_MS = 8000;
const REFUSALS = [Status.INVALID_ARGUMENT, Status.NOT_FOUND, Status.FAILED_PRECONDITION];

/** Makes a call that is safe to repeat. If it fails, the request has been answered, and the result is undefined. */
export async function tellSupervisor<T>(
  service: Service,
  response: ServerResponse,
  call: (supervisor: Client<typeof SupervisorService>) => Promise<T>,
): Promise<T | undefined> {
  const isRetryable = (error: unknown): boolean => isInterruption(error) && !service.signal.aborted;
  try {
    const supervisor = service.peer("supervisor").client(SupervisorService);
    return await new Retry({ timeoutMs: PATIENCE_MS, isRetryable }).run(() => call(supervisor));
  } catch (error) {
    if (error instanceof RpcError && REFUSALS.includes(error.code))
      sendText(response, 400, `The report was refused: ${error.message}.`);
    else
      sendText(response, 503, `The report may not have been stored: ${messageOf(error)}. Try again.`, {
        "retry-after": "1",
      });
    return undefined;
  }
}

/** `action` is what follows the ping URL, and begins with /spend. */
export async function answerSpend(
  request: IncomingMessage,
  response: ServerResponse,
  service: Service,
  path: string,
  action: string,
): Promise<void> {
  const [, meter, written] = /^\/spend\/([^/]+)\/([^/]+)$/.exec(action) ?? [];
  if (meter === undefined || written === undefined)
    return sendText(
      response,
      400,
      "/spend/ must be followed by a meter and an amount, as in /spend/usd/0.03.",
    );
  const amount = written.replace(/%2B/i, "+");
  const query = queryOf(request);
  const id = query.get("id") || randomUUID();
  const problem = queryProblem(query, ["id"]) ?? reportProblem(meter, amount, id);
  if (problem) return sendText(response, 400, `The report was refused: ${problem}.`);
  const report = { path, meter, amount: Number(amount), id };
  if (await tellSupervisor(service, response, (supervisor) => supervisor.reportSpend(report)))
    sendText(response, 200, "OK");
}
