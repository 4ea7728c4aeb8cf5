// Reports spending through this process's ping URL, for `self.spend` and `context.spend`.
import { randomUUID } from "node:crypto";
import { inspect } from "node:util";
import { readTls, tlsIn } from "../access/tls.ts";
import { Retry } from "../client/retry.ts";
import { codeOf } from "../errors.ts";
import { reportProblem } from "./amount.ts";

/** How long the gateway or the supervisor may stay away before a report fails. */
const PATIENCE_MS = 60_000;
const ANSWER_MS = 15_000;

export interface SpendOptions {
  /** Reports with the same id and meter are counted once. The id of a model's response makes a good one. */
  readonly id?: string;
}

export interface SpendReport {
  readonly meter: string;
  readonly amount: number;
  readonly id: string;
}

class Refusal extends Error {}

/** Throws a TypeError that names a bad argument. A report with no id gets one, so that it is safe to send again. */
export function spendReportOf(meter: string, amount: number, options: SpendOptions = {}): SpendReport {
  const isOptions = typeof options === "object" && options !== null;
  if (!isOptions || Object.keys(options).some((key) => key !== "id"))
    throw new TypeError(`spend's third argument must be {id}, not ${inspect(options)}`);
  const id = options.id ?? randomUUID();
  if (typeof meter !== "string" || typeof amount !== "number" || typeof id !== "string" || id === "")
    throw new TypeError(
      `spend takes a meter's name, a number and an id as text, not ${inspect([meter, amount, options])}`,
    );
  const problem = reportProblem(meter, amount, id);
  if (problem) throw new TypeError(`spend(${inspect(meter)}, ${amount}): ${problem}`);
  return { meter, amount, id };
}

/** It does not use `fetch`, which a program may have replaced or pointed at a proxy. */
async function post(url: string, env: NodeJS.ProcessEnv): Promise<void> {
  const isSecure = url.startsWith("https:");
  const { request } = isSecure ? await import("node:https") : await import("node:http");
  const tls = isSecure ? readTls(tlsIn(env) ?? {}, "client") : {};
  await new Promise<void>((resolve, reject) => {
    const options = { method: "POST", agent: false, timeout: ANSWER_MS, ...tls };
    const call = request(url, options, (response) => {
      let text = "";
      response.setEncoding("utf8").on("error", reject);
      response.on("data", (chunk: string) => {
        text += chunk;
      });
      response.on("end", () => {
        if (response.statusCode === 200) resolve();
        else reject(response.statusCode === 503 ? new Error(text.trim()) : new Refusal(text.trim()));
      });
    });
    call.on("timeout", () => call.destroy());
    call.on("error", (error) =>
      reject(new Error(`The gateway does not answer (${codeOf(error) ?? error.message}).`)),
    );
    call.end();
  });
}

/** Resolves once the report is on disk. Outside Heartwood there is nowhere to send it, and it resolves at once. */
export async function sendSpendReport({ meter, amount, id }: SpendReport, env = process.env): Promise<void> {
  const pingUrl = env.HEARTWOOD_PING_URL;
  if (!pingUrl) return;
  const url = `${pingUrl}/spend/${meter}/${amount}?${new URLSearchParams({ id })}`;
  const isRetryable = (error: unknown): boolean => !(error instanceof Refusal);
  await new Retry({ timeoutMs: PATIENCE_MS, isRetryable }).run(() => post(url, env));
}
