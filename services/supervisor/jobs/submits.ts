// Carries out the runs of jobs that submit a task. A run stays open until its answer is stored, so a supervisor that
// is killed leaves it for the next, whose submit has the same key and so queues nothing more.
import { PoolService } from "../../../gen/heartwood/pool/v1/pool_pb.ts";
import { childController } from "../../../lib/async/wait.ts";
import { Retry } from "../../../lib/client/retry.ts";
import type { JobConfig, JobTask } from "../../../lib/config/types.ts";
import { formatDuration } from "../../../lib/config/units.ts";
import { messageOf } from "../../../lib/errors.ts";
import { isInterruption, RpcError } from "../../../lib/rpc/errors.ts";
import type { Service } from "../../../lib/service/service.ts";
import { toData } from "../../../lib/tasks/data.ts";
import type { Ending, OpenRun } from "./core/model.ts";
import { taskKeyOf } from "./core/runs.ts";

const DEFAULT_TIMEOUT_MS = 60_000;
const CALL_DEADLINE_MS = 15_000;

/** The config has the pool, so the pool-manager has yet to hear of a reload that added it. */
function mayPass(error: unknown): boolean {
  return isInterruption(error) || (error instanceof RpcError && error.reason === "NO_SUCH_POOL");
}

export class Submits {
  readonly #service: Service;
  readonly #halt: AbortSignal;
  /** By job, and then by the run's number. */
  readonly #pending = new Map<string, Map<number, AbortController>>();

  /** Once `halt` fires, the runs that are still open are left to the next supervisor. */
  constructor(service: Service, halt: AbortSignal) {
    this.#service = service;
    this.#halt = halt;
  }

  /** Begins each of these runs that has a task and is not under way. */
  begin(job: JobConfig, open: readonly OpenRun[], onEnd: (run: OpenRun, ending: Ending) => void): void {
    for (const run of open) {
      if (!run.task || this.#pending.get(job.name)?.has(run.number)) continue;
      const call = childController(this.#halt);
      const pending = this.#pending.get(job.name) ?? new Map<number, AbortController>();
      this.#pending.set(job.name, pending.set(run.number, call));
      const timeoutMs = job.timeoutMs ?? DEFAULT_TIMEOUT_MS;
      void this.#submit(run.task, taskKeyOf(job.name, run), timeoutMs, call.signal).then((ending) => {
        if (call.signal.aborted) return;
        call.abort();
        pending.delete(run.number);
        onEnd(run, ending);
      });
    }
  }

  /** Gives up on a job's submits. One that was on its way may still be accepted. */
  abandon(name: string): void {
    for (const call of this.#pending.get(name)?.values() ?? []) call.abort();
    this.#pending.delete(name);
  }

  async #submit(task: JobTask, key: string, timeoutMs: number, signal: AbortSignal): Promise<Ending> {
    const { pool, json, ...rest } = task;
    // The key lasts as long as the task is kept, and the request id for an hour, which may be the longer.
    const request = { pool, tasks: [{ ...rest, key, payload: toData(json) }], requestId: key };
    const options = { signal, deadlineMs: Math.min(timeoutMs, CALL_DEADLINE_MS) };
    try {
      const client = this.#service.peer("pool-manager").client(PoolService);
      const retry = new Retry({ timeoutMs, isRetryable: mayPass, signal });
      const [taskId] = (await retry.run(() => client.submitTasks(request, options))).ids;
      return { outcome: "succeeded", detail: `submitted the task ${taskId}`, taskId };
    } catch (error) {
      const what = isInterruption(error)
        ? `could not tell within ${formatDuration(timeoutMs)} whether the pool ${pool} has its task`
        : `could not submit its task to the pool ${pool}`;
      return { outcome: "failed", detail: `${what}: ${messageOf(error)}` };
    }
  }
}
