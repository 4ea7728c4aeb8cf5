import { PoolService } from "../../../gen/heartwood/pool/v1/pool_pb.ts";
import { messageOf } from "../../../lib/errors.ts";
import type { Attempt } from "../../../lib/incidents/attempt.ts";
import type { Notification } from "../../../lib/incidents/notification.ts";
import { sendTo } from "../../../lib/incidents/send.ts";
import type { Sink } from "../../../lib/incidents/sink.ts";
import { GroupRunner } from "../../../lib/os/run-command.ts";
import { RpcError, Status } from "../../../lib/rpc/errors.ts";
import type { Service } from "../../../lib/service/service.ts";
import { toData } from "../../../lib/tasks/data.ts";

/** One attempt, after `failures` earlier ones that failed. It never rejects. */
export type Send = (
  sink: Sink,
  notification: Notification,
  failures: number,
  signal: AbortSignal,
) => Promise<Attempt>;

async function submitTask(
  service: Pick<Service, "peer">,
  sink: Sink & { kind: "pool" },
  { id, body }: Notification,
  signal: AbortSignal,
): Promise<Attempt> {
  try {
    const task = { name: sink.task, payload: toData(body), key: `${sink.id}.${id}` };
    await service
      .peer("pool-manager")
      .client(PoolService)
      .submitTasks({ pool: sink.pool, tasks: [task] }, { signal });
    return { outcome: "delivered" };
  } catch (error) {
    // An open incident is sent again to a sink that comes back into the config, and its count may have grown.
    if (error instanceof RpcError && error.reason === "KEY_REUSED") return { outcome: "delivered" };
    const isRefused = error instanceof RpcError && error.code === Status.INVALID_ARGUMENT;
    return { outcome: isRefused ? "refused" : "failed", problem: messageOf(error), retryAfterMs: 0 };
  }
}

/** `mask` hides secrets in what a command prints. */
export function senderOf(service: Pick<Service, "peer">, mask?: (text: string) => string): Send {
  const commands = { run: new GroupRunner().run, mask };
  return (sink, notification, failures, signal) =>
    sink.kind === "pool"
      ? submitTask(service, sink, notification, signal)
      : sendTo(sink, notification, failures, commands, signal);
}
