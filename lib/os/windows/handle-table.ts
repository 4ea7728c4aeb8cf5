// The handles that the supervisor has put into the launcher's process, listed in shared memory. The launcher holds that
// memory too, so the next supervisor finds the list there. The launcher takes no part in this, and so may be frozen or
// of an older version.
import type { LauncherLink } from "../os.ts";
import { type Api, type Handle, INVALID_HANDLE, OWN_PROCESS } from "./api.ts";
import { isOwnedByUs, withPrivateAttributes } from "./files.ts";
import { isConnected } from "./pipes.ts";
import { Process } from "./process.ts";

/** A row is the handle's value in the launcher, or 0 if the row is free, and then its name. Row 0 has the table's id. */
const ROW = { bytes: 64, nameAt: 4 } as const;
/** A run takes up to six rows, and so does each probe or hook beside it. */
const ROWS = 32_768;
const PAGE_READ_WRITE = 4;
const MAP_READ_WRITE = 6;
const RIGHT_TO_DUPLICATE = 0x40;
const DUPLICATE_CLOSE_SOURCE = 1;

export interface Row {
  readonly index: number;
  readonly name: string;
  /** Its value in the launcher. */
  readonly handle: Handle;
}

/** Opens the launcher's process. Undefined if it has ended. */
function openLauncher(api: Api, { pid, channelFd }: LauncherLink): Process | undefined {
  const launcher = Process.open(api, pid, RIGHT_TO_DUPLICATE);
  // If its end of the channel is still open, the pid was still its own a moment ago.
  if (isConnected(api, api.handleOf(channelFd))) return launcher;
  launcher?.close();
  return undefined;
}

/** Makes the memory, or opens what has that name already. 0 if that is another user's, whose list is not to be trusted. */
function openMemory(api: Api, name: string): Handle {
  const create = "intptr_t CreateFileMappingW(intptr_t, void *, uint32_t, uint32_t, uint32_t, str16)";
  const memory = withPrivateAttributes(api, (attributes) =>
    api.kernel.call(create, INVALID_HANDLE, attributes, PAGE_READ_WRITE, 0, ROWS * ROW.bytes, name),
  );
  if (memory === 0 || isOwnedByUs(api, memory)) return memory;
  api.close(memory);
  return 0;
}

export class HandleTable {
  readonly #api: Api;
  readonly #launcher: Process;
  readonly #address: number;
  /** The free rows below `#end`. */
  readonly #free: number[] = [];
  #end = 1;

  private constructor(api: Api, launcher: Process, address: number) {
    this.#api = api;
    this.#launcher = launcher;
    this.#address = address;
  }

  /** Opens this launcher's table, which is empty the first time. Undefined if the launcher has ended, or is closed to us. */
  static open(api: Api, folderId: string, link: LauncherLink): HandleTable | undefined {
    const launcher = openLauncher(api, link);
    if (!launcher) return undefined;
    const memory = openMemory(api, `Local\\heartwood-${folderId}-${link.pid}-${launcher.id.startTime}`);
    const map = "intptr_t MapViewOfFile(intptr_t, uint32_t, uint32_t, uint32_t, size_t)";
    const address = memory && api.kernel.call(map, memory, MAP_READ_WRITE, 0, 0, 0);
    const table = address === 0 ? undefined : new HandleTable(api, launcher, address);
    if (table?.id === "") api.duplicate(memory, OWN_PROCESS, launcher.handle);
    if (memory !== 0) api.close(memory);
    if (!table) launcher.close();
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
    const all = this.#read(ROWS);
    const rows: Row[] = [];
    for (let index = 1; index < ROWS; index++) {
      const handle = all.readUInt32LE(index * ROW.bytes);
      if (handle === 0) continue;
      rows.push({ index, handle, name: nameIn(all.subarray(index * ROW.bytes)) });
      while (this.#end < index) this.#free.push(this.#end++);
      this.#end = index + 1;
    }
    return rows;
  }

  /** A handle of our own to the row's object. Undefined if the launcher has ended. */
  copy({ handle }: Row): Handle | undefined {
    return this.#api.duplicate(handle, this.#launcher.handle, OWN_PROCESS);
  }

  /** Gives the launcher a copy of our handle. Undefined if it has ended, or the table is full. */
  add(name: string, ours: Handle): Row | undefined {
    if (this.#free.length === 0 && this.#end === ROWS) return undefined;
    const handle = this.#api.duplicate(ours, OWN_PROCESS, this.#launcher.handle);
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
    this.#api.kernel.call(
      "int DuplicateHandle(intptr_t, intptr_t, intptr_t, void *, uint32_t, int, uint32_t)",
      ...[this.#launcher.handle, handle, 0, null, 0, 0, DUPLICATE_CLOSE_SOURCE],
    );
  }

  /** Leaves the launcher's handles as they are. */
  close(): void {
    this.#api.kernel.call("int UnmapViewOfFile(intptr_t)", this.#address);
    this.#launcher.close();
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
