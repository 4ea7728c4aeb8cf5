// What a program asks of the supervisor about itself: a rest, or a restart.
import { SupervisorService } from "../gen/heartwood/supervisor/v1/supervisor_pb.ts";
import { MAX_TIMER_MS } from "../lib/async/wait.ts";
import { Retry } from "../lib/client/retry.ts";
import { MAX_REST_MS } from "../lib/config/units.ts";
import type { Client, Peer } from "../lib/rpc/client.ts";
import { isInterruption } from "../lib/rpc/errors.ts";
import { toDuration } from "../lib/rpc/time.ts";
import { type Duration, invalid, positiveMs } from "./options.ts";
import { notSupervised } from "./problems.ts";

/** How long the supervisor may stay away before a request fails. */
const PATIENCE_MS = 60_000;

/** Both requests are safe to repeat. */
async function ask(
  peer: Peer | undefined,
  what: string,
  call: (supervisor: Client<typeof SupervisorService>) => Promise<unknown>,
): Promise<void> {
  if (!peer) throw notSupervised(what);
  await new Retry({ timeoutMs: PATIENCE_MS, isRetryable: isInterruption }).run(() =>
    call(peer.client(SupervisorService)),
  );
}

export function askToRest(peer: Peer | undefined, given: Duration): Promise<void> {
  const duration = toDuration(positiveMs("rest's argument", given, MAX_REST_MS));
  return ask(peer, "resting", (supervisor) => supervisor.restSelf({ duration }));
}

export function askToRestart(peer: Peer | undefined, note: string): Promise<void> {
  if (typeof note !== "string") throw invalid("a note", "text", note);
  // It takes as long as the program's check hook does.
  return ask(peer, "restarting", (supervisor) =>
    supervisor.restartSelf({ note }, { deadlineMs: MAX_TIMER_MS }),
  );
}
