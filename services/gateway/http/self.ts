// The forms of a ping URL with which a run asks to rest, or to be restarted.
import type { IncomingMessage, ServerResponse } from "node:http";
import { SupervisorService } from "../../../gen/heartwood/supervisor/v1/supervisor_pb.ts";
import { Controller, MAX_TIMER_MS } from "../../../lib/async/wait.ts";
import { Retry } from "../../../lib/client/retry.ts";
import { formatDuration, parseDuration } from "../../../lib/config/units.ts";
import { messageOf } from "../../../lib/errors.ts";
import { MAX_NOTE_BYTES, NOTE_TOO_LONG } from "../../../lib/restart-note.ts";
import type { Client } from "../../../lib/rpc/client.ts";
import { isInterruption, RpcError, Status } from "../../../lib/rpc/errors.ts";
import { toDuration, toMs } from "../../../lib/rpc/time.ts";
import type { Service } from "../../../lib/service/service.ts";
import { queryOf, queryProblem } from "./query.ts";
import { sendText } from "./respond.ts";

/** Long enough for the supervisor to be replaced, since `curl` does not try again unless it is told to. */
const PATIENCE_MS = 8000;
const REFUSALS: Readonly<Partial<Record<Status, number>>> = {
  [Status.INVALID_ARGUMENT]: 400,
  [Status.NOT_FOUND]: 404,
  [Status.FAILED_PRECONDITION]: 409,
};

export function isSelfRequest(action: string): boolean {
  return /^\/(rest(\/|$)|restart$)/.test(action);
}

/** Resolves to undefined as soon as the body is too long, or if it is cut short. */
function readNote(request: IncomingMessage): Promise<string | undefined> {
  return new Promise((resolve) => {
    const chunks: Buffer[] = [];
    let bytes = 0;
    request.on("data", (chunk: Buffer) => {
      bytes += chunk.length;
      if (bytes > MAX_NOTE_BYTES) resolve(undefined);
      else chunks.push(chunk);
    });
    request.on("end", () => resolve(Buffer.concat(chunks).toString()));
    request.on("close", () => resolve(undefined));
  });
}

/** Both calls are safe to repeat. `call` resolves to the text of the answer. */
async function ask(
  service: Service,
  response: ServerResponse,
  call: (supervisor: Client<typeof SupervisorService>, signal: AbortSignal) => Promise<string>,
): Promise<void> {
  const gone = new Controller();
  response.on("close", () => gone.abort());
  const isRetryable = (error: unknown): boolean =>
    isInterruption(error) && !gone.signal.aborted && !service.signal.aborted;
  const supervisor = service.peer("supervisor").client(SupervisorService);
  try {
    const retry = new Retry({ timeoutMs: PATIENCE_MS, isRetryable });
    sendText(response, 200, await retry.run(() => call(supervisor, gone.signal)));
  } catch (error) {
    const status = error instanceof RpcError ? REFUSALS[error.code] : undefined;
    if (status) sendText(response, status, `Refused: ${messageOf(error)}`);
    else
      sendText(response, 503, `It may not have been accepted: ${messageOf(error)}. Try again.`, {
        "retry-after": "1",
      });
  }
}

export async function answerSelfRequest(
  request: IncomingMessage,
  response: ServerResponse,
  service: Service,
  { path, run }: { path: string; run: number },
  action: string,
): Promise<void> {
  const problem = queryProblem(queryOf(request), []);
  if (problem) return sendText(response, 400, `Refused: ${problem}.`);
  if (action !== "/restart") {
    const duration = toDuration(parseDuration(action.slice("/rest/".length)));
    if (!duration)
      return sendText(response, 400, "/rest/ must be followed by a duration, such as 90s, 30m or 2h.");
    return ask(service, response, (supervisor) =>
      supervisor.restSelf({ path, run, duration }).then(() => "OK"),
    );
  }
  const note = await readNote(request);
  if (note === undefined)
    return sendText(response, 413, `Refused: ${NOTE_TOO_LONG}`, { connection: "close" });
  return ask(service, response, async (supervisor, signal) => {
    // It takes as long as the child's check hook does.
    const delayMs = toMs(
      (await supervisor.restartSelf({ path, run, note }, { signal, deadlineMs: MAX_TIMER_MS })).delay,
    );
    return delayMs === null
      ? "OK"
      : `OK, but the next run waits ${formatDuration(delayMs)}, since it keeps restarting itself.`;
  });
}
