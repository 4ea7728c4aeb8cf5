import { PoolService } from "../../../gen/heartwood/pool/v1/pool_pb.ts";
import type { PatientOptions, PoolClient } from "../../../lib/tasks/client.ts";
import { type ConnectOptions, notRunning, withConnection } from "../../connection.ts";

/** `patience` rides out a restart of the pool-manager, but not the end of the instance. */
export function withPoolClient<T>(
  options: ConnectOptions,
  use: (client: PoolClient, patience: PatientOptions) => Promise<T>,
): Promise<T> {
  return withConnection(options, async (connection) => {
    const onAway = async (): Promise<void> => {
      const { local } = connection;
      if (local && !(await local.isRunning())) throw notRunning(local.folder);
    };
    return use(await connection.client("pool-manager", PoolService), { onAway });
  });
}
