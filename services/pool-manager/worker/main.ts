import { PoolService } from "../../../gen/heartwood/pool/v1/pool_pb.ts";
import { tlsIn } from "../../../lib/access/tls.ts";
import { keepOpen } from "../../../lib/client/retry.ts";
import { messageOf } from "../../../lib/errors.ts";
import { addressVariable } from "../../../lib/instance/endpoints.ts";
import { entryFile, thisInstallation } from "../../../lib/instance/installation.ts";
import { WORKER_LAUNCH_VARIABLE, type WorkerLaunch } from "../../../lib/instance/worker-launch.ts";
import { loadOperatingSystem } from "../../../lib/os/load.ts";
import { trackOwnFamily } from "../../../lib/os/subprocesses.ts";
import { Peer } from "../../../lib/rpc/client.ts";
import { NO_ANSWER, RpcError, Status } from "../../../lib/rpc/errors.ts";
import { Attempts } from "./attempts.ts";
import { ExecRunner } from "./exec.ts";
import { OrphanSweeper } from "./orphan-sweeper.ts";
import { type PythonOptions, PythonProcess, startFailure } from "./python/process.ts";
import { pythonThread } from "./python/thread.ts";
import { failure, failureFrom, type Result, type Runner } from "./runner.ts";
import { WorkSession } from "./session.ts";
import { TaskModule } from "./task-module.ts";
import { workerThreads } from "./thread/thread.ts";
import { type Thread, type ThreadEvents, ThreadPool } from "./thread-pool.ts";

/** The drain is over by the time of a SIGTERM, so this is only for aborted tasks to clean up. */
const LEAVE_MS = 2000;

function fail(error: unknown): never {
  console.error("The worker cannot start:", error);
  process.exit(1);
}

function variable(name: string): string {
  return process.env[name] ?? fail(`${name} is not set; only the supervisor can run this program`);
}

/** A lone process shares the worker's fate, so that the pool-manager can find which of its tasks killed it. */
async function pythonRunner(type: WorkerLaunch["type"], options: PythonOptions): Promise<Runner> {
  if (type === "thread") return threadPoolOf((events) => pythonThread(options, events));
  const python = new PythonProcess(options);
  if (!(await python.ready)) fail(startFailure(await python.ended));
  void python.ended.then(({ message, stderr }) => {
    if (isLeaving) return;
    console.error(`The worker ends, because ${message}`);
    die(failure(message, stderr));
  });
  return python;
}

/** Resolves once the first thread is ready. */
function threadPoolOf(spawn: (events: ThreadEvents) => Thread): Promise<Runner> {
  const pool = new ThreadPool(spawn, fail);
  return new Promise((resolve) => {
    pool.onChange = () => resolve(pool);
  });
}

/** Resolves once tasks can be run, so that a worker that connects is one that has started well. */
async function runnerFor({ pool, type, source }: WorkerLaunch): Promise<Runner> {
  if ("exec" in source) return new ExecRunner(source.exec, await loadOperatingSystem());
  if (source.python !== undefined) {
    const os = await loadOperatingSystem();
    return pythonRunner(type, {
      python: source.python,
      module: source.module,
      pool,
      overlap: type === "async",
      os,
    });
  }
  if (type !== "thread") return TaskModule.load(source.module, pool, new Attempts(type === "async"));
  return threadPoolOf(workerThreads(entryFile(thisInstallation(), "worker-thread"), source.module, pool));
}

const launch = JSON.parse(variable(WORKER_LAUNCH_VARIABLE)) as WorkerLaunch;
const address = variable(addressVariable("pool-manager"));
const client = new Peer({
  name: "pool-manager",
  address,
  tls: tlsIn(process.env),
  token: variable("HEARTWOOD_TOKEN"),
}).client(PoolService);
let isLeaving = false;
const orphans = await trackOwnFamily().catch(fail);
const runner = await runnerFor(launch).catch(fail);
const session = new WorkSession(launch.pool, runner, orphans ? new OrphanSweeper(runner, orphans) : runner);

function leave(code: number): void {
  isLeaving = true;
  void session
    .leave(AbortSignal.timeout(LEAVE_MS))
    .then(() => runner.close?.())
    .then(() => process.exit(code));
}

/** The task that was running keeps the message and stack, and tasks that have ended or not begun lose nothing. */
function die(result: Result): void {
  if (session.blame(result)) leave(1);
  else process.exit(1);
}

// On Windows it comes as Ctrl-C.
for (const signal of ["SIGTERM", "SIGINT"]) process.on(signal, () => leave(0));
// The process still dies of an error that nothing catches.
process.on("uncaughtException", (error) => {
  if (process.listenerCount("uncaughtException") > 1) return;
  console.error(error);
  die(failureFrom(error));
});
await keepOpen(
  new AbortController().signal,
  (signal) => session.serve(client, signal),
  (error) => {
    const isAway =
      error instanceof RpcError &&
      error.reason !== NO_ANSWER.handshakeFailed &&
      [Status.UNAVAILABLE, Status.DEADLINE_EXCEEDED].includes(error.code);
    if (!isAway) console.error(`The stream to the pool-manager failed: ${messageOf(error)}`);
  },
);
