import { randomUUID } from "node:crypto";
import type { MessageInitShape } from "@bufbuild/protobuf";
import type {
  Hello,
  Lease,
  WorkRequest,
  WorkResponseSchema,
} from "../../../gen/heartwood/pool/v1/pool_pb.ts";
import { childController } from "../../../lib/async/wait.ts";
import { RpcError, Status } from "../../../lib/rpc/errors.ts";
import { type Context, duplex } from "../../../lib/rpc/handlers.ts";
import { denied, exhausted, invalid, unavailable } from "../../../lib/rpc/refusals.ts";
import { toData } from "../../../lib/tasks/data.ts";
import { parseWorkerPath } from "../../../lib/tree-path.ts";
import type { Pool } from "../pool/pool.ts";
import type { Pools } from "../pool/pools.ts";
import { OUTSIDE, workerWithId } from "../pool/ports.ts";
import { awaitSupervisor, checkScope, noSuchPool, supervisorView } from "./admission.ts";
import { checkLabel, readReport } from "./messages.ts";

const MAX_STREAMS = 1000;
const MAX_HELD_LEASES = 100_000;

/** A spawned worker is known by the run in its token, and any other by the id that it gives. */
async function identify(
  pools: Pools,
  pool: Pool,
  hello: Hello,
  { caller, signal }: Context,
): Promise<string> {
  if (caller.scope !== "child") {
    const { spawns, type, maxWorkers } = pool.settings;
    const most = spawns || type === "thread" ? MAX_STREAMS : maxWorkers;
    const id = OUTSIDE + (hello.workerId || randomUUID());
    if (pool.status().streams < most || pool.isConnected(id)) return id;
    throw exhausted(
      "TOO_MANY_WORKERS",
      `pool ${pool.name} already has ${most} workers, which is the most that it takes`,
    );
  }
  if (parseWorkerPath(caller.path)?.pool !== pool.name) {
    const message = `${caller.path} is not a worker of pool ${pool.name}; \`heartwood token --pool ${pool.name}\` prints a token that may work for it`;
    throw denied("WRONG_POOL", message);
  }
  const worker = await awaitSupervisor(pools, signal, () => pool.workers.workerWithRun(caller.run));
  if (worker !== undefined) return worker;
  throw unavailable("UNKNOWN_RUN", `the supervisor has not told of run ${caller.run} of ${caller.path}`);
}

/** Serves one worker's stream. */
export async function* work(
  pools: Pools,
  incoming: AsyncIterable<WorkRequest>,
  context: Context,
): AsyncGenerator<MessageInitShape<typeof WorkResponseSchema>> {
  const requests = incoming[Symbol.asyncIterator]();
  const first = await requests.next();
  const hello = first.done ? undefined : first.value.hello;
  if (!hello) throw invalid("NO_HELLO", "the first request must have `hello`");
  checkLabel("worker_id", hello.workerId);
  if (hello.heldLeases.length > MAX_HELD_LEASES)
    throw invalid("TOO_MANY_LEASES", `held_leases has more than ${MAX_HELD_LEASES} ids`);
  checkScope(context.caller, hello.pool);
  const view = await supervisorView(pools, context.signal);
  const pool = pools.get(hello.pool);
  if (!pool) throw noSuchPool(hello.pool, view);
  if (!(await awaitSupervisor(pools, context.signal, () => pool.isRestored || undefined))) {
    const message = pool.status().storeProblem ?? `pool ${pool.name} is waiting for its queue`;
    throw unavailable("QUEUE_UNREACHABLE", message);
  }
  const firstReport = readReport(first.value, pools.mask);
  const stream = pool.connect(workerWithId(await identify(pools, pool, hello, context)), hello.heldLeases);
  const open = childController(context.signal, stream.outbox.closed);
  try {
    pool.receive(stream, firstReport);
    const deliveries = duplex(
      { [Symbol.asyncIterator]: () => requests },
      open.signal,
      (request) => {
        if (request.hello) throw invalid("SECOND_HELLO", "only the first request may have `hello`");
        pool.receive(stream, readReport(request, pools.mask));
      },
      (signal) => stream.outbox.deliveries(signal),
    );
    for await (const { leases, starting, retired, ...rest } of deliveries) {
      yield {
        ...rest,
        leases: leases.map(
          ({ id, taskId, name, payload, attempt, group = "", checkpoint }, index): Lease => ({
            $typeName: "heartwood.pool.v1.Lease",
            id,
            taskId,
            name,
            attempt,
            group,
            payload: toData(payload),
            checkpoint: checkpoint === undefined ? undefined : toData(checkpoint),
            ahead: index >= starting,
          }),
        ),
      };
      if (retired) {
        const message = `this worker has had the ${pool.settings.maxTasksPerChild} tasks that max_tasks_per_child allows, and all are recorded; end it, and start another`;
        throw new RpcError(Status.ABORTED, "RETIRED", message);
      }
    }
    if (stream.outbox.closed.aborted) {
      const message =
        "this worker stopped answering, another stream took its worker_id, or its pool was removed";
      throw new RpcError(Status.ABORTED, "CUT_OFF", message);
    }
  } finally {
    open.abort();
    pool.disconnect(stream);
  }
}
