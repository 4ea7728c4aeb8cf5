// The handles that the supervisor has put into another process, listed in shared memory. That process, the holder, has
// a handle to the memory too, so the next supervisor finds the list there. The holder takes no part in this, and so may
// be any program, frozen or of an older version.
import type { LauncherLink, ProcessId } from "../os.ts";
import { type Api, type Handle, INVALID_HANDLE, OWN_PROCESS } from "./api.ts";
import { isOwnedByUs, withPrivateAttributes } from "./files.ts";
import { isConnected } from "./pipes.ts";
import { Process, RIGHTS } from "./process.ts";

/** A row is the handle's value in the holder, or 0 if the row is free, and then its name. Row 0 has the table's id. */
const ROW = { bytes: 64, nameAt: 4 } as const;
/** In the launcher's table a run takes up to six rows, and so does each probe or hook beside it. */
const ROWS = { launcher: 32_768, child: 64 } as const;
const PAGE_READ_WRITE = 4;
const MAP_READ_WRITE = 6;
const READ_OWNER = 0x2_0000;

export interface Row {
  readonly index: number;
  readonly name: string;
  /** Its value in the holder. */
  readonly handle: Handle;
}

/** Opens the launcher's process. Undefined if it has ended. */
function openLauncher(api: Api, { pid, channelFd }: LauncherLink): Process | undefined {
  const launcher = Process.open(api, pid, RIGHTS.duplicate);
  // If its end of the channel is still open, the pid was still its own a moment ago.
  if (isConnected(api, api.handleOf(channelFd))) return launcher;
  launcher?.close();
  return undefined;
}

/**
 * Opens the memory of that name, or makes it if `mayCreate` is set. 0 if there is none, or it is another user's, whose
 * list is not to be trusted.
 */
function openMemory(api: Api, name: string, rows: number, mayCreate: boolean): Handle {
  const create = "intptr_t CreateFileMappingW(intptr_t, void *, uint32_t, uint32_t, uint32_t, str16)";
  const open = "intptr_t OpenFileMappingW(uint32_t, int, str16)";
  const memory = mayCreate
    ? withPrivateAttributes(api, (attributes) =>
        api.kernel.call(create, INVALID_HANDLE, attributes, PAGE_READ_WRITE, 0, rows * ROW.bytes, name),
      )
    : api.kernel.call(open, MAP_READ_WRITE | READ_OWNER, 0, name);
  if (memory === 0 || isOwnedByUs(api, memory)) return memory;
  api.close(memory);
  return 0;
}

export class HandleTable {
  readonly #api: Api;
  readonly #holder: Process;
  readonly #address: number;
  readonly #rows: number;
  /** The free rows below `#end`. */
  readonly #free: number[] = [];
  #end = 1;

  private constructor(api: Api, holder: Process, address: number, rows: number) {
    this.#api = api;
    this.#holder = holder;
    this.#address = address;
    this.#rows = rows;
  }

  /** Opens this launcher's table, which is empty the first time. Undefined if the launcher has ended, or is closed to us. */
  static ofLauncher(api: Api, folderId: string, link: LauncherLink): HandleTable | undefined {
    const launcher = openLauncher(api, link);
    return launcher && HandleTable.#open(api, folderId, launcher, ROWS.launcher, true);
  }

  /** Undefined if the process has ended or is closed to us, or if it has no table and `mayCreate` is not set. */
  static ofChild(api: Api, folderId: string, id: ProcessId, mayCreate: boolean): HandleTable | undefined {
    const child = Process.open(api, id.pid, RIGHTS.duplicate);
    if (child?.is(id)) return HandleTable.#open(api, folderId, child, ROWS.child, mayCreate);
    child?.close();
    return undefined;
  }

  /** Takes over `holder`. */
  static #open(
    api: Api,
    folderId: string,
    holder: Process,
    rows: number,
    mayCreate: boolean,
  ): HandleTable | undefined {
    const { pid, startTime } = holder.id;
    const memory = openMemory(api, `Local\\heartwood-${folderId}-${pid}-${startTime}`, rows, mayCreate);
    const map = "intptr_t MapViewOfFile(intptr_t, uint32_t, uint32_t, uint32_t, size_t)";
    const address = memory && api.kernel.call(map, memory, MAP_READ_WRITE, 0, 0, rows * ROW.bytes);
    const table = address === 0 ? undefined : new HandleTable(api, holder, address, rows);
    if (mayCreate && table?.id === "") api.duplicate(memory, OWN_PROCESS, holder.handle);
    if (memory !== 0) api.close(memory);
    if (!table) holder.close();
    return table;
  }

  /** It is "" until a supervisor has put all its handles in. */
  get id(): string {
    return nameIn(this.#read(1));
  }

  set id(id: string) {
    this.#write(0, ROW.nameAt, bytesOf(id));
  }

  /** The rows that earlier supervisors left. Call it once, before any `add`. */
  read(): Row[] {
    const all = this.#read(this.#rows);
    const rows: Row[] = [];
    for (let index = 1; index < this.#rows; index++) {
      const handle = all.readUInt32LE(index * ROW.bytes);
      if (handle === 0) continue;
      rows.push({ index, handle, name: nameIn(all.subarray(index * ROW.bytes)) });
      while (this.#end < index) this.#free.push(this.#end++);
      this.#end = index + 1;
    }
    return rows;
  }

  /** A handle of our own to the row's object. Undefined if the holder has ended. */
  copy({ handle }: Row): Handle | undefined {
    return this.#api.duplicate(handle, this.#holder.handle, OWN_PROCESS);
  }

  /** Gives the holder a copy of our handle. Undefined if it has ended, or the table is full. */
  add(name: string, ours: Handle): Row | undefined {
    if (this.#free.length === 0 && this.#end === this.#rows) return undefined;
    const handle = this.#api.duplicate(ours, OWN_PROCESS, this.#holder.handle);
    if (handle === undefined) return undefined;
    const index = this.#free.pop() ?? this.#end++;
    // The value comes last, so that a kill in between leaves the row free.
    this.#write(index, ROW.nameAt, bytesOf(name));
    this.#write(index, 0, Uint32Array.of(handle));
    return { index, name, handle };
  }

  /** The row goes first, because Windows gives a closed handle's value to the next that is opened. */
  remove({ index, handle }: Row): void {
    this.#write(index, 0, Uint32Array.of(0));
    this.#free.push(index);
    // Windows could close it without moving it here first, but Wine cannot.
    const moved = this.#api.duplicate(handle, this.#holder.handle, OWN_PROCESS, { closesSource: true });
    if (moved !== undefined) this.#api.close(moved);
  }

  /** Leaves the holder's handles as they are. */
  close(): void {
    this.#api.kernel.call("int UnmapViewOfFile(intptr_t)", this.#address);
    this.#holder.close();
  }

  #read(rows: number): Buffer {
    const bytes = Buffer.alloc(rows * ROW.bytes);
    this.#api.kernel.call("void RtlMoveMemory(void *, intptr_t, size_t)", bytes, this.#address, bytes.length);
    return bytes;
  }

  #write(index: number, offset: number, bytes: ArrayBufferView): void {
    const to = this.#address + index * ROW.bytes + offset;
    this.#api.kernel.call("void RtlMoveMemory(intptr_t, void *, size_t)", to, bytes, bytes.byteLength);
  }
}

function bytesOf(name: string): Buffer {
  const bytes = Buffer.alloc(ROW.bytes - ROW.nameAt);
  bytes.write(name, "latin1");
  return bytes;
}

function nameIn(row: Buffer): string {
  return row.toString("latin1", ROW.nameAt, ROW.bytes).replace(/\0+$/, "");
}
