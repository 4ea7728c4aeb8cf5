// HTTP clients that never retry, so that every lost connection is a failed request.
import { Agent, get } from "node:http";
import { setTimeout as sleep } from "node:timers/promises";
import { codeOf } from "../../lib/errors.ts";

const TIMEOUT_MS = 5000;
export const BODY = "Hello";

export interface Load {
  readonly keepAlive: boolean;
  readonly clients: number;
  /** Each client's wait between two requests. */
  readonly pauseMs: number;
}

export interface Tally {
  sent: number;
  /** How many failed, by the reason. */
  readonly failures: Map<string, number>;
}

/** Resolves to why the request failed, or to undefined if it got the whole answer. */
export function request(port: number, agent: Agent | false = false): Promise<string | undefined> {
  return new Promise((resolve) => {
    const fail = (error: Error): void => resolve(codeOf(error) ?? error.message);
    const sent = get({ host: "127.0.0.1", port, agent, timeout: TIMEOUT_MS }, (response) => {
      let body = "";
      response.setEncoding("utf8").on("data", (text) => {
        body += text;
      });
      response.on("error", fail).on("end", () => {
        resolve(response.statusCode === 200 && body === BODY ? undefined : `status ${response.statusCode}`);
      });
    });
    sent.on("error", fail).on("timeout", () => sent.destroy(new Error("no answer")));
  });
}

/** Sends requests until `during` has settled, and waits for their answers. */
export async function sendDuring(port: number, load: Load, during: Promise<unknown>): Promise<Tally> {
  const tally: Tally = { sent: 0, failures: new Map() };
  let isOver = false;
  const client = async (): Promise<void> => {
    const agent = new Agent({ keepAlive: load.keepAlive });
    while (!isOver) {
      const failure = await request(port, agent);
      tally.sent++;
      if (failure) tally.failures.set(failure, (tally.failures.get(failure) ?? 0) + 1);
      if (load.pauseMs > 0) await sleep(load.pauseMs);
    }
    agent.destroy();
  };
  const over = during.finally(() => {
    isOver = true;
  });
  await Promise.all([over, ...Array.from({ length: load.clients }, client)]);
  return tally;
}

export function failedIn({ failures }: Tally): number {
  return [...failures.values()].reduce((sum, count) => sum + count, 0);
}
