import type { Exit, ExitWatch } from "../os.ts";
import type { Libc } from "./libc.ts";
import { exitOf } from "./wait-status.ts";

/** The offsets in struct kevent, which begins with a member as wide as a pointer. The numbers are from <sys/event.h>. */
const OFFSETS = {
  wide: { ident: 0, filter: 8, flags: 10, notes: 12, data: 16 },
  narrow: { ident: 0, filter: 4, flags: 6, notes: 8, data: 12 },
} as const;
/** FreeBSD's is the longest. Only one event is passed at a time, so the others' lengths do not matter. */
const EVENT_BYTES = 64;
const EVFILT_PROC = -5;
const EV_ADD = 1;
const NOTE = { exit: 0x8000_0000, exitStatus: 0x400_0000 } as const;
/** The note that asks for the status, and says that an event has it. The BSDs put it in every exit's event. */
const STATUS_NOTES: Partial<Record<NodeJS.Platform, number>> = {
  darwin: NOTE.exitStatus,
  freebsd: NOTE.exit,
  openbsd: NOTE.exit,
};
const KEVENT = "int kevent(int, void *, int, void *, int, void *)";
const NO_WAIT = new BigInt64Array(2);

/**
 * Learns how processes end that are not our children. Through a kqueue, macOS tells that to anyone who may signal them,
 * and FreeBSD and OpenBSD to anyone who can see them. Where it is refused, the exit stays unknown.
 */
export class ExitQueue implements ExitWatch {
  readonly #libc: Pick<Libc, "call">;
  readonly #statusNote: number;
  readonly #offsets: (typeof OFFSETS)[keyof typeof OFFSETS];
  /** By pid, for the watched processes that have ended. */
  readonly #exits = new Map<number, Exit>();
  #queue: number | undefined;

  private constructor(libc: Pick<Libc, "call">, statusNote: number, arch: string) {
    this.#libc = libc;
    this.#statusNote = statusNote;
    this.#offsets = arch === "ia32" ? OFFSETS.narrow : OFFSETS.wide;
  }

  /** Undefined on a system that has no such queue. */
  static open(
    libc: Pick<Libc, "call">,
    { platform, arch }: Pick<NodeJS.Process, "platform" | "arch">,
  ): ExitQueue | undefined {
    const statusNote = STATUS_NOTES[platform];
    return statusNote === undefined ? undefined : new ExitQueue(libc, statusNote, arch);
  }

  watch(pid: number): boolean {
    this.#queue ??= this.#libc.call("int kqueue()");
    // An earlier process with this pid may have left its event.
    this.#read();
    this.#exits.delete(pid);
    const change = Buffer.alloc(EVENT_BYTES);
    change.writeUInt32LE(pid, this.#offsets.ident);
    change.writeInt16LE(EVFILT_PROC, this.#offsets.filter);
    change.writeUInt16LE(EV_ADD, this.#offsets.flags);
    change.writeUInt32LE((NOTE.exit | this.#statusNote) >>> 0, this.#offsets.notes);
    return this.#libc.call(KEVENT, this.#queue, change, 1, null, 0, NO_WAIT) === 0;
  }

  /** Call it once the process is gone. It ends the watch. */
  take(pid: number): Exit {
    this.#read();
    const exit = this.#exits.get(pid) ?? { kind: "unknown" };
    this.#exits.delete(pid);
    return exit;
  }

  takeAll(): [number, Exit][] {
    this.#read();
    const exits = [...this.#exits];
    this.#exits.clear();
    return exits;
  }

  #read(): void {
    const event = Buffer.alloc(EVENT_BYTES);
    while (this.#libc.call(KEVENT, this.#queue ?? -1, null, 0, event, 1, NO_WAIT) === 1) {
      const pid = event.readUInt32LE(this.#offsets.ident);
      // Without that note the data is 0, which would read as a success.
      const hasStatus = event.readUInt32LE(this.#offsets.notes) & this.#statusNote;
      this.#exits.set(pid, hasStatus ? exitOf(event.readUInt16LE(this.#offsets.data)) : { kind: "unknown" });
    }
  }
}
