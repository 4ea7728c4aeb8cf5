// Posts a message to a chat service, and reads its answer.
import { sleep } from "../async/wait.ts";
import { callUrl, LONGEST_RETRY_AFTER_MS, StatusError } from "../http/call.ts";
import { type Attempt, failed } from "./attempt.ts";
import { chatRequestOf } from "./chat-formats.ts";
import type { ChatMessage } from "./chat-message.ts";
import { mayBeCausedByText } from "./notification.ts";
import { RATE_LIMITS } from "./rate-limits.ts";
import type { ChatTarget } from "./sink.ts";

/** An answer may quote the URL or the token, so only these of the services' own words are passed on. */
const KNOWN_REASONS =
  /channel_is_archived|channel_not_found|no_service|invalid_token|action_prohibited|Unknown Webhook|Invalid Webhook Token|daily message quota|chat not found|bot was (?:blocked|kicked)|not enough rights|upgraded to a supergroup/;
const WITHOUT_QUOTE = "The chat service refused the cause and the last lines, so they are left out.";

function waitMsOf(seconds: unknown): number {
  return Number(seconds) > 0 ? Math.min(Number(seconds) * 1000, LONGEST_RETRY_AFTER_MS) : 0;
}

/** Discord and Telegram name the wait in the body, as `retry_after`. */
function failureOf({ status, retryAfterMs, body }: StatusError): Attempt {
  const waitMs = Math.max(retryAfterMs, waitMsOf(/"retry_after":\s*([\d.]+)/.exec(body)?.[1]));
  const reason = KNOWN_REASONS.exec(body)?.[0];
  return failed(`${new StatusError(status, waitMs).message}${reason ? ` (${reason})` : ""}`, waitMs);
}

/**
 * One attempt, after `failures` earlier ones that failed. If a child's text may be at fault, the message follows without
 * it. A service that refuses that too would refuse any message, so the delivery has failed and is never dropped.
 */
export async function postChat(
  target: ChatTarget,
  message: ChatMessage,
  failures: number,
  signal: AbortSignal,
): Promise<Attempt> {
  const post = async (sent: ChatMessage, outcome: "delivered" | "shortened"): Promise<Attempt> => {
    const { url, headers, body } = chatRequestOf(target, sent);
    try {
      const call = { method: "POST", headers, body, readsErrorBody: true } as const;
      const answer = await callUrl({ url, proxy: target.proxy }, call, signal);
      // Discord says in a successful answer when it will take the next message.
      const isUsedUp = answer["x-ratelimit-remaining"] === "0";
      return { outcome, retryAfterMs: isUsedUp ? waitMsOf(answer["x-ratelimit-reset-after"]) : 0 };
    } catch (error) {
      if (!(error instanceof StatusError)) throw error;
      const isAboutText = mayBeCausedByText(error, failures) && !KNOWN_REASONS.test(error.body);
      if (!isAboutText || sent.quote.length === 0) return failureOf(error);
      await sleep(RATE_LIMITS[target.kind].intervalMs, signal);
      return post({ ...sent, quote: [], notes: [WITHOUT_QUOTE, ...sent.notes] }, "shortened");
    }
  };
  return post(message, "delivered");
}
