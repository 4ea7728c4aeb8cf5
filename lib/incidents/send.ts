// One attempt at a delivery to any sink but a pool. The outbox and the direct alerts both use it.
import { messageOf } from "../errors.ts";
import { retryAfterMsOf } from "../http/call.ts";
import { type Attempt, failed } from "./attempt.ts";
import { postChat } from "./chat.ts";
import { type CommandTools, runCommandSink } from "./command.ts";
import { isRefusal, type Notification, postWebhook } from "./notification.ts";
import type { Sink } from "./sink.ts";

/** For a chat sink, the notification's body is a ChatMessage. It never rejects. */
export async function sendTo(
  sink: Exclude<Sink, { kind: "pool" }>,
  notification: Notification,
  failures: number,
  commands: CommandTools,
  signal: AbortSignal,
): Promise<Attempt> {
  try {
    if (sink.kind === "unusable") return failed(sink.problem);
    if (sink.kind === "webhook") return { outcome: await postWebhook(sink, notification, failures, signal) };
    if (sink.kind === "command") return await runCommandSink(sink, notification, commands, signal);
    return await postChat(sink, JSON.parse(notification.body), failures, signal);
  } catch (error) {
    const outcome = isRefusal(error) ? "refused" : "failed";
    return { outcome, problem: messageOf(error), retryAfterMs: retryAfterMsOf(error) };
  }
}
