// The rule about a held socket: it stays the same socket, and a request fails only if its server is killed.
import { WEB } from "../scenario.ts";
import type { Entry, Violation } from "./evidence.ts";

/** What became of one request. `inode` tells which socket the server accepted it from. */
export type Reply =
  | { readonly kind: "answered"; readonly run: number; readonly inode: number }
  | { readonly kind: "refused" | "broken"; readonly error: string };

export interface LastAnswer {
  readonly run: number;
  readonly inode: number;
  /** How long the ledger was when that request was sent. */
  readonly ledgerLength: number;
}

export function socketViolations(last: LastAnswer, reply: Reply, ledger: readonly Entry[]): Violation[] {
  if (reply.kind === "answered" && reply.inode === last.inode) return [];
  // After a blackout, Heartwood is known to hold the socket again only once a run that it has started since answers.
  const startAt = ledger.findLastIndex(
    (entry) => entry.kind === "start" && entry.path === WEB && entry.run === last.run,
  );
  if (ledger.findLastIndex(({ kind }) => kind === "blackout") > startAt) return [];
  const wasKilled = ledger
    .slice(last.ledgerLength)
    .some((entry) => entry.kind === "harm" && entry.path === WEB && entry.how === "SIGKILL");
  if (reply.kind === "broken" && wasKilled) return [];
  const text =
    reply.kind === "answered"
      ? `run ${reply.run} of ${WEB} has another socket than run ${last.run} had`
      : `a request to ${WEB} was ${reply.kind} (${reply.error}), after run ${last.run} had answered`;
  return [{ promise: "a held socket stays open", path: WEB, text }];
}
