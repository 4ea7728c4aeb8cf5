import { SupervisorService } from "../gen/heartwood/supervisor/v1/supervisor_pb.ts";
import { MAX_TIMER_MS, sleep } from "../lib/async/wait.ts";
import type { Client } from "../lib/rpc/client.ts";
import { isInterruption } from "../lib/rpc/errors.ts";
import { type Connection, type ConnectOptions, RESTART_WAIT_MS, withConnection } from "./connection.ts";
import { EXIT, exitCodeOf } from "./exit.ts";

export type Supervisor = Client<typeof SupervisorService>;

/** For a call that returns when the work is done, which takes as long as the children's own timeouts. */
export const UNTIL_DONE = { deadlineMs: MAX_TIMER_MS } as const;

const RETRY_MS = 100;

export function supervisorOf(connection: Pick<Connection, "client">): Promise<Supervisor> {
  return connection.client("supervisor", SupervisorService);
}

export function withSupervisor<T>(
  options: ConnectOptions,
  use: (supervisor: Supervisor, connection: Connection) => Promise<T>,
): Promise<T> {
  return withConnection(options, async (connection) => use(await supervisorOf(connection), connection));
}

/** Runs `session` again each time the supervisor is replaced. It returns when the instance has shut down. */
export async function follow(
  connection: Connection,
  session: (supervisor: Supervisor) => Promise<void>,
  signal?: AbortSignal,
): Promise<void> {
  let lostAtMs: number | undefined;
  while (!signal?.aborted) {
    try {
      return await session(await supervisorOf(connection));
    } catch (error) {
      if (signal?.aborted) return;
      if (isInterruption(error)) lostAtMs = performance.now();
      else if (lostAtMs === undefined || exitCodeOf(error) !== EXIT.notRunning) throw error;
      // A remote client has no lock file to tell a supervisor that is being replaced from one that has shut down.
      else if (connection.local || performance.now() - lostAtMs > RESTART_WAIT_MS) return;
      await sleep(RETRY_MS, signal);
    }
  }
}
