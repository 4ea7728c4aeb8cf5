import { createHmac } from "node:crypto";
import { PoolService } from "../../../gen/heartwood/pool/v1/pool_pb.ts";
import { childController } from "../../../lib/async/wait.ts";
import { codeOf } from "../../../lib/errors.ts";
import { VERSION } from "../../../lib/instance/installation.ts";
import type { Service } from "../../../lib/service/service.ts";
import { toData } from "../../../lib/tasks/data.ts";
import type { Sink } from "../core/delivery.ts";

const WEBHOOK_TIMEOUT_MS = 10_000;

export interface Announcement {
  readonly id: string;
  readonly body: string;
}

/** One attempt. It rejects with an error whose message is fit for users. */
export type Send = (sink: Sink, announcement: Announcement, signal: AbortSignal) => Promise<void>;

function headersOf(secret: string, { id, body }: Announcement): Record<string, string> {
  const timestamp = String(Math.floor(Date.now() / 1000));
  const signature = createHmac("sha256", secret).update(`${timestamp}.${body}`).digest("hex");
  return {
    "Content-Type": "application/json",
    "User-Agent": `heartwood/${VERSION}`,
    "Heartwood-Id": id,
    "Heartwood-Timestamp": timestamp,
    ...(secret !== "" && { "Heartwood-Signature": `sha256=${signature}` }),
  };
}

/** A redirect is not followed: it would hand a signed incident to a host that the config does not name. */
export async function postWebhook(
  { url, secret }: { readonly url: string; readonly secret: string },
  announcement: Announcement,
  signal: AbortSignal,
  timeoutMs = WEBHOOK_TIMEOUT_MS,
): Promise<void> {
  const { request } = /^https:/i.test(url) ? await import("node:https") : await import("node:http");
  const attempt = childController(signal);
  const timer = setTimeout(() => attempt.abort(), timeoutMs);
  let status: number;
  try {
    status = await new Promise<number>((resolve, reject) => {
      const headers = headersOf(secret, announcement);
      request(url, { method: "POST", headers, agent: false, signal: attempt.signal }, (response) => {
        resolve(response.statusCode ?? 0);
        response.destroy();
      })
        .on("error", reject)
        .end(announcement.body);
    });
  } catch (error) {
    // The error's own message names the host, which may have come from the environment.
    throw new Error(
      attempt.signal.aborted
        ? `it did not answer in ${timeoutMs / 1000} s`
        : `it cannot be reached (${codeOf(error) ?? "the request failed"})`,
    );
  } finally {
    clearTimeout(timer);
    attempt.abort();
  }
  if (status < 200 || status > 299) throw new Error(`it answered with status ${status}`);
}

export function senderOf(service: Service): Send {
  return async (sink, announcement, signal) => {
    if (sink.kind === "unusable") throw new Error(sink.problem);
    if (sink.kind === "webhook") return postWebhook(sink, announcement, signal);
    const task = {
      name: sink.task,
      payload: toData(announcement.body),
      key: `${sink.id}.${announcement.id}`,
    };
    await service
      .peer("pool-manager")
      .client(PoolService)
      .submitTasks({ pool: sink.pool, tasks: [task] }, { signal });
  };
}
