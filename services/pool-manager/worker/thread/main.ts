import { parentPort, workerData } from "node:worker_threads";
import type { Encoded } from "../../../../lib/tasks/data.ts";
import { Attempts } from "../attempts.ts";
import type { TaskInput } from "../runner.ts";
import { TaskModule } from "../task-module.ts";
import { writeOutputDirectly } from "./output.ts";
import { type FromThread, movable, type ThreadSetup, type ToThread } from "./protocol.ts";

/** A task that reports in a tight loop must not flood the main thread. */
const PROGRESS_INTERVAL_MS = 10;

writeOutputDirectly();
const { module, pool, shared, mark } = workerData as ThreadSetup;
const send = (message: FromThread, transfer?: ArrayBuffer[]): void =>
  parentPort?.postMessage(message, transfer);
const attempts = new Attempts(false, { mark, tell: (pids) => send({ kind: "children", pids }) });
const tasks = await TaskModule.load(module, pool, attempts, shared);

/** The checkpoints that the main thread has yet to answer, by their numbers. */
const saves = new Map<number, (error: string | undefined) => void>();
let lastSave = 0;

async function run(input: TaskInput): Promise<void> {
  let isOver = false;
  let quietUntilMs = 0;
  let trailing: NodeJS.Timeout | undefined;
  const progress = (fraction: number, message: string): void => {
    if (isOver) return;
    const report = (): void => {
      quietUntilMs = performance.now() + PROGRESS_INTERVAL_MS;
      send({ kind: "progress", fraction, message });
    };
    clearTimeout(trailing);
    if (performance.now() >= quietUntilMs) report();
    else trailing = setTimeout(report, PROGRESS_INTERVAL_MS);
  };
  const save = (value: Encoded): Promise<void> =>
    new Promise((resolve, reject) => {
      // The main thread would take it for the next task's.
      if (isOver) throw new Error("the checkpoint was not saved: its attempt has ended");
      saves.set(++lastSave, (error) => (error === undefined ? resolve() : reject(new Error(error))));
      send({ kind: "save", number: lastSave, value });
    });
  const result = await tasks.start(input, { progress, save }).result;
  isOver = true;
  clearTimeout(trailing);
  if ("error" in result) return send({ kind: "ended", result });
  const { data, transfer } = movable(result.value);
  send({ kind: "ended", result: { value: data } }, transfer);
}

parentPort?.on("message", (message: ToThread) => {
  if (message.kind === "task") return void run(message.input);
  saves.get(message.number)?.(message.error);
  saves.delete(message.number);
});
send({ kind: "ready" });
