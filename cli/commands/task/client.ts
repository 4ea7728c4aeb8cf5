import { PoolService } from "../../../gen/heartwood/pool/v1/pool_pb.ts";
import type { PoolClient, RetryOptions } from "../../../lib/tasks/client.ts";
import { type ConnectOptions, withConnection } from "../../connection.ts";

/** `retry` rides out a restart of the pool-manager, but not the end of the instance. */
export function withPoolClient<T>(
  options: ConnectOptions,
  use: (client: PoolClient, retry: RetryOptions) => Promise<T>,
): Promise<T> {
  return withConnection(options, async (connection) => {
    return use(await connection.client("pool-manager", PoolService), {
      onAway: () => connection.requireRunning(),
    });
  });
}
