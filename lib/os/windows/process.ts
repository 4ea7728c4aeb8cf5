import koffi from "koffi";
import type { ProcessId } from "../os.ts";
import { type Api, ERROR, type Handle, pack, unpack } from "./api.ts";
import { KILLED_CODE } from "./exits.ts";

export const RIGHTS = {
  terminate: 0x1,
  readMemory: 0x10,
  duplicate: 0x40,
  query: 0x400,
  basicQuery: 0x1000,
  wait: 0x10_0000,
} as const;
const OPEN = "intptr_t OpenProcess(uint32_t, int, uint32_t)";
const WAIT_TIMEOUT = 0x102;
const PATH_CHARS = 1024;

const MEMORY = koffi.struct({
  size: "uint32_t",
  pageFaults: "uint32_t",
  peakWorkingSet: "size_t",
  workingSet: "size_t",
  pools: koffi.array("size_t", 4),
  committed: "size_t",
  peakCommitted: "size_t",
});

/** An open process. Until it is closed, its pid passes to no other. */
export class Process {
  readonly handle: Handle;
  readonly id: ProcessId;
  readonly #api: Api;

  constructor(api: Api, handle: Handle, pid: number) {
    this.#api = api;
    this.handle = handle;
    this.id = { pid, startTime: String(this.#createdAt()) };
  }

  /** Undefined if there is none, or it is closed to us. `more` are rights that it must have beside the usual ones. */
  static open(api: Api, pid: number, more = 0): Process | undefined {
    const open = (rights: number): Handle => api.kernel.call(OPEN, rights | more, 0, pid);
    const handle =
      open(RIGHTS.query | RIGHTS.wait | RIGHTS.terminate) || open(RIGHTS.basicQuery | RIGHTS.wait);
    return handle === 0 ? undefined : new Process(api, handle, pid);
  }

  /** Whether there is such a process, and we are denied these rights to it. */
  static refuses(api: Api, pid: number, rights: number): boolean {
    const handle = api.kernel.call(OPEN, rights, 0, pid);
    if (handle === 0) return api.lastError() === ERROR.accessDenied;
    api.close(handle);
    return false;
  }

  /** Takes over the handle. */
  static of(api: Api, handle: Handle): Process {
    return new Process(api, handle, api.kernel.call("uint32_t GetProcessId(intptr_t)", handle));
  }

  /** True until it has let go of its files and ports. */
  isRunning(): boolean {
    return (
      this.#api.kernel.call("uint32_t WaitForSingleObject(intptr_t, uint32_t)", this.handle, 0) ===
      WAIT_TIMEOUT
    );
  }

  is({ pid, startTime }: ProcessId): boolean {
    return this.id.pid === pid && this.id.startTime === startTime;
  }

  isIn(job: Handle): boolean {
    const answer = new Int32Array(1);
    this.#api.kernel.call("int IsProcessInJob(intptr_t, intptr_t, void *)", this.handle, job, answer);
    return answer[0] !== 0;
  }

  program(): string {
    const [path, length] = [Buffer.alloc(PATH_CHARS * 2), Uint32Array.of(PATH_CHARS)];
    const ask = "int QueryFullProcessImageNameW(intptr_t, uint32_t, void *, void *)";
    return this.#api.kernel.call(ask, this.handle, 0, path, length)
      ? path.toString("utf16le", 0, (length[0] ?? 0) * 2)
      : "";
  }

  exitCode(): number | undefined {
    const code = new Uint32Array(1);
    return this.#api.kernel.call("int GetExitCodeProcess(intptr_t, void *)", this.handle, code)
      ? code[0]
      : undefined;
  }

  /** The working set has shared pages in it too. What is committed is the process's own. */
  memory(): { workingSet: number; committed: number } {
    const bytes = pack(MEMORY, { size: koffi.sizeof(MEMORY) });
    this.#api.kernel.call(
      "int K32GetProcessMemoryInfo(intptr_t, void *, uint32_t)",
      this.handle,
      bytes,
      bytes.length,
    );
    return unpack(MEMORY, bytes);
  }

  handleCount(): number {
    const count = new Uint32Array(1);
    this.#api.kernel.call("int GetProcessHandleCount(intptr_t, void *)", this.handle, count);
    return count[0] ?? 0;
  }

  kill(): void {
    this.#api.kernel.call("int TerminateProcess(intptr_t, uint32_t)", this.handle, KILLED_CODE);
  }

  close(): void {
    this.#api.close(this.handle);
  }

  #createdAt(): bigint {
    const times = new BigUint64Array(4);
    const slots = [0, 1, 2, 3].map((index) => times.subarray(index));
    this.#api.kernel.call(
      "int GetProcessTimes(intptr_t, void *, void *, void *, void *)",
      this.handle,
      ...slots,
    );
    return times[0] ?? 0n;
  }
}
