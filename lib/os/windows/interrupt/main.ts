// For each line of PID:GROUP words on its stdin, sends Ctrl-C once to each of those processes' consoles, and answers
// with a newline. Only a process on a console can do that, and it gets the event too, and dies with the console. So
// the supervisor leaves it to this one.
import { writeSync } from "node:fs";
import { createInterface } from "node:readline";
import { Library } from "../../library.ts";

const CTRL_C_EVENT = 0;
const MOST_ON_A_CONSOLE = 4096;

const kernel = new Library("kernel32.dll");
for await (const line of createInterface({ input: process.stdin })) {
  const reached = new Set<number>();
  for (const [pid = 0, group = 0] of line.split(" ").map((word) => word.split(":").map(Number))) {
    if (reached.has(pid) || !kernel.call("int AttachConsole(uint32_t)", pid)) continue;
    // After attaching, which resets how this process takes Ctrl-C.
    kernel.call("int SetConsoleCtrlHandler(void *, int)", null, 1);
    const pids = new Uint32Array(MOST_ON_A_CONSOLE);
    const count = kernel.call("uint32_t GetConsoleProcessList(void *, uint32_t)", pids, pids.length);
    for (const each of pids.subarray(0, count)) reached.add(each);
    kernel.call("int GenerateConsoleCtrlEvent(uint32_t, uint32_t)", CTRL_C_EVENT, group);
    kernel.call("int FreeConsole()");
  }
  writeSync(1, "\n");
}
