import type { Exit } from "../os.ts";
import type { Libc } from "./libc.ts";
import { exitOf } from "./wait-status.ts";

/** The offsets in macOS's struct kevent, and the numbers from its <sys/event.h>. */
const EVENT = { bytes: 32, ident: 0, filter: 8, flags: 10, notes: 12, data: 16 } as const;
const EVFILT_PROC = -5;
const EV_ADD = 1;
const NOTE = { exit: 0x8000_0000, exitStatus: 0x400_0000 } as const;
const KEVENT = "int kevent(int, void *, int, void *, int, void *)";
const NO_WAIT = new BigInt64Array(2);

/**
 * Learns how processes end that are not our children. macOS tells that through a kqueue to anyone who may signal them.
 * Where it refuses, the exit stays unknown.
 */
export class ExitQueue {
  readonly #libc: Pick<Libc, "call">;
  /** By pid, for the watched processes. */
  readonly #exits = new Map<number, Exit>();
  #queue: number | undefined;

  constructor(libc: Pick<Libc, "call">) {
    this.#libc = libc;
  }

  watch(pid: number): void {
    this.#queue ??= this.#libc.call("int kqueue()");
    // An earlier process with this pid may have left its event.
    this.#read();
    this.#exits.set(pid, { kind: "unknown" });
    const change = Buffer.alloc(EVENT.bytes);
    change.writeUInt32LE(pid, EVENT.ident);
    change.writeInt16LE(EVFILT_PROC, EVENT.filter);
    change.writeUInt16LE(EV_ADD, EVENT.flags);
    change.writeUInt32LE(NOTE.exit + NOTE.exitStatus, EVENT.notes);
    this.#libc.call(KEVENT, this.#queue, change, 1, null, 0, NO_WAIT);
  }

  /** Call it once the process is gone. It ends the watch. */
  take(pid: number): Exit {
    this.#read();
    const exit = this.#exits.get(pid) ?? { kind: "unknown" };
    this.#exits.delete(pid);
    return exit;
  }

  #read(): void {
    const event = Buffer.alloc(EVENT.bytes);
    while (this.#libc.call(KEVENT, this.#queue ?? -1, null, 0, event, 1, NO_WAIT) === 1) {
      const pid = event.readUInt32LE(EVENT.ident);
      // Without that note the data is 0, which would read as a success.
      if (this.#exits.has(pid) && event.readUInt32LE(EVENT.notes) & NOTE.exitStatus)
        this.#exits.set(pid, exitOf(event.readUInt16LE(EVENT.data)));
    }
  }
}
