// Starts a process with CreateProcessW. Node.js's own spawn cannot put it in a job before it runs.
import { resolve } from "node:path";
import koffi from "koffi";
import { SpawnError, type SpawnRequest } from "../os.ts";
import { type Api, type Handle, INVALID_HANDLE, pack, unpack } from "./api.ts";
import { commandLine, environmentBlock } from "./command-line.ts";
import { ACCESS, CREATE_FILE, DISPOSITION, SHARE } from "./files.ts";
import { Process } from "./process.ts";
import { findProgram, systemProgram } from "./program.ts";

/** Which console a new process gets, and so whether Ctrl-C reaches it. */
export const CONSOLE = {
  /** A hidden one of its own, through which it can be sent Ctrl-C. */
  own: 0x0800_0000,
  none: 0x8,
  /** The one that `terminal` names. */
  pseudo: 0,
  /** Its parent's, but deaf to Ctrl-C. */
  shared: 0x200,
} as const;

const CREATION = { suspended: 0x4, unicodeEnvironment: 0x400, extendedStartup: 0x8_0000 } as const;
const ATTRIBUTE = { handleList: 0x2_0002, jobList: 0x2_000d, pseudoConsole: 0x2_0016 } as const;
const USE_STANDARD_HANDLES = 0x100;
const DESCRIPTOR_IS_OPEN = 1;

const STARTUP = koffi.struct({
  size: "uint32_t",
  texts: koffi.array("uintptr_t", 3),
  window: koffi.array("uint32_t", 7),
  flags: "uint32_t",
  show: "uint16_t",
  descriptorBytes: "uint16_t",
  descriptors: "void *",
  standard: koffi.array("intptr_t", 3),
  attributes: "void *",
});
const CREATED = koffi.struct({
  process: "intptr_t",
  thread: "intptr_t",
  pid: "uint32_t",
  threadId: "uint32_t",
});

export interface Birth extends Pick<SpawnRequest, "argv" | "cwd" | "env" | "stdio" | "terminal"> {
  /** From the outermost in. */
  readonly jobs: readonly Handle[];
  /** One of CONSOLE. */
  readonly flags: number;
  /** Is called before the program begins, with its suspended first thread. */
  readonly prepare?: (process: Process, thread: Handle) => void;
}

function inheritable(api: Api, fd: number | null): Handle {
  const source =
    fd === null
      ? api.must(
          api.kernel,
          CREATE_FILE,
          "NUL",
          ACCESS.read + ACCESS.write,
          SHARE.read | SHARE.write,
          null,
          DISPOSITION.existing,
          0,
          0,
        )
      : api.handleOf(fd);
  // As a process handle, the invalid one would mean this very process.
  if (source === INVALID_HANDLE) throw new Error(`descriptor ${fd} is not open`);
  try {
    return api.copy(source, true);
  } finally {
    if (fd === null) api.close(source);
  }
}

/** How the C library passes on descriptors above 2: their number, a byte of flags for each, and their handles. */
function descriptorTable(handles: readonly Handle[]): Buffer {
  return Buffer.concat([
    Buffer.from(Uint32Array.of(handles.length).buffer),
    Buffer.alloc(handles.length, DESCRIPTOR_IS_OPEN),
    Buffer.from(BigInt64Array.from(handles, BigInt).buffer),
  ]);
}

/** Memory that Windows is to find by its address, where the garbage collector cannot move or free it. */
class Pinned {
  readonly #blocks: unknown[] = [];

  copy(bytes: Uint8Array): unknown {
    const block = koffi.alloc("uint8_t", bytes.length);
    this.#blocks.push(block);
    koffi.encode(block, "uint8_t", bytes, bytes.length);
    return block;
  }

  free(): void {
    for (const block of this.#blocks) koffi.free(block);
  }
}

function attributeList(
  api: Api,
  pinned: Pinned,
  lists: readonly (readonly [number, readonly Handle[]])[],
  pseudoConsole: Handle | undefined,
): unknown {
  const initialize = "int InitializeProcThreadAttributeList(void *, uint32_t, uint32_t, void *)";
  const update = "int UpdateProcThreadAttribute(void *, uint32_t, uintptr_t, void *, size_t, void *, void *)";
  const size = new BigUint64Array(1);
  const count = lists.length + 1;
  api.kernel.call(initialize, null, count, 0, size);
  const list = pinned.copy(new Uint8Array(Number(size[0])));
  api.must(api.kernel, initialize, list, count, 0, size);
  for (const [attribute, handles] of lists) {
    const bytes = new Uint8Array(BigInt64Array.from(handles, BigInt).buffer);
    if (bytes.length > 0)
      api.must(api.kernel, update, list, 0, attribute, pinned.copy(bytes), bytes.length, null, null);
  }
  // This attribute's value is the handle itself, and not its address.
  const byValue = update.replace("void *, size_t", "intptr_t, size_t");
  if (pseudoConsole !== undefined)
    api.must(
      api.kernel,
      byValue,
      list,
      0,
      ATTRIBUTE.pseudoConsole,
      pseudoConsole,
      koffi.sizeof("intptr_t"),
      null,
      null,
    );
  return list;
}

/** Lets a new process's first thread run, if it does not yet, and closes the handle. */
export function resume(api: Api, thread: Handle): void {
  api.kernel.call("uint32_t ResumeThread(intptr_t)", thread);
  api.close(thread);
}

/** The process is born inside its jobs, and inherits no handle but those of its descriptors. */
export function createProcess(api: Api, birth: Birth): Process {
  const command = commandLine(systemProgram("cmd.exe"), findProgram(api, birth), birth.argv.slice(1));
  const environment = environmentBlock({ ...birth.env, ...command.env });
  const pinned = new Pinned();
  const handles: Handle[] = [];
  let attributes: unknown;
  try {
    const pseudoConsole = birth.terminal === undefined ? undefined : Number(birth.terminal);
    // A process whose standard handles are null gets those of its console.
    if (pseudoConsole === undefined) for (const fd of birth.stdio) handles.push(inheritable(api, fd));
    attributes = attributeList(
      api,
      pinned,
      [
        [ATTRIBUTE.handleList, handles],
        [ATTRIBUTE.jobList, birth.jobs],
      ],
      pseudoConsole,
    );
    const table = handles.length > 3 ? descriptorTable(handles) : undefined;
    const startup = pack(STARTUP, {
      size: koffi.sizeof(STARTUP),
      flags: USE_STANDARD_HANDLES,
      standard: [0, 1, 2].map((index) => handles[index] ?? 0),
      attributes,
      ...(table && { descriptorBytes: table.length, descriptors: pinned.copy(table) }),
    });
    const result = pack(CREATED);
    const created = api.kernel.call(
      "int CreateProcessW(str16, void *, void *, void *, int, uint32_t, void *, str16, void *, void *)",
      command.program,
      Buffer.from(`${command.line}\0`, "utf16le"),
      null,
      null,
      handles.length > 0 ? 1 : 0,
      birth.flags | CREATION.suspended | CREATION.unicodeEnvironment | CREATION.extendedStartup,
      Buffer.from(environment, "utf16le"),
      resolve(birth.cwd),
      startup,
      result,
    );
    if (!created) throw new SpawnError("command", `cannot be run: ${api.failure("CreateProcessW").reason}`);
    const { process, thread, pid } = unpack<Record<"process" | "thread" | "pid", number>>(CREATED, result);
    const child = new Process(api, process, pid);
    birth.prepare?.(child, thread);
    resume(api, thread);
    return child;
  } finally {
    if (attributes) api.kernel.call("void DeleteProcThreadAttributeList(void *)", attributes);
    pinned.free();
    for (const handle of handles) api.close(handle);
  }
}
