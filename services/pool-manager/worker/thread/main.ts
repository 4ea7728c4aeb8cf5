import { parentPort, workerData } from "node:worker_threads";
import type { Job } from "../runner.ts";
import { TaskModule } from "../task-module.ts";
import { writeOutputDirectly } from "./output.ts";
import { type FromThread, movable, type ThreadSetup } from "./protocol.ts";

/** A task that reports in a tight loop must not flood the main thread. */
const PROGRESS_INTERVAL_MS = 10;

writeOutputDirectly();
const { module, pool, shared } = workerData as ThreadSetup;
const tasks = await TaskModule.load(module, pool, shared);
const send = (message: FromThread, transfer?: ArrayBuffer[]): void =>
  parentPort?.postMessage(message, transfer);

parentPort?.on("message", async (job: Job) => {
  let quietUntilMs = 0;
  let trailing: NodeJS.Timeout | undefined;
  const result = await tasks.start(job, (fraction, message) => {
    if (quietUntilMs === Number.POSITIVE_INFINITY) return;
    const report = (): void => {
      quietUntilMs = performance.now() + PROGRESS_INTERVAL_MS;
      send({ kind: "progress", fraction, message });
    };
    clearTimeout(trailing);
    if (performance.now() >= quietUntilMs) report();
    else trailing = setTimeout(report, PROGRESS_INTERVAL_MS);
  }).result;
  quietUntilMs = Number.POSITIVE_INFINITY;
  clearTimeout(trailing);
  if ("error" in result) return send({ kind: "ended", result });
  const { data, transfer } = movable(result.value);
  send({ kind: "ended", result: { value: data } }, transfer);
});
send({ kind: "ready" });
