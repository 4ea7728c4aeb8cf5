// The Windows API, for 64-bit processes. A handle is declared as intptr_t, and so is a plain number.
import koffi from "koffi";
import { Library } from "../library.ts";

export type Handle = number;
export type Layout = ReturnType<typeof koffi.struct>;

export const INVALID_HANDLE = -1;
/** Stands for the process that makes the call. */
export const OWN_PROCESS = -1;

export const ERROR = {
  fileNotFound: 2,
  pathNotFound: 3,
  accessDenied: 5,
  sharingViolation: 32,
  moreData: 234,
  ioPending: 997,
} as const;

const DUPLICATE = { closeSource: 1, sameAccess: 2 } as const;
const MESSAGE = { fromSystem: 0x1000, ignoreInserts: 0x200, oneLine: 0xff, chars: 512 } as const;

export class WindowsError extends Error {
  readonly number: number;
  /** In the system's own words. */
  readonly reason: string;

  constructor(call: string, number: number, reason: string) {
    super(`${call} failed: ${reason}`);
    this.number = number;
    this.reason = reason;
  }
}

export class Api {
  readonly kernel = new Library("kernel32.dll");
  readonly native = new Library("ntdll.dll");
  readonly security = new Library("advapi32.dll");
  readonly user = new Library("user32.dll");
  /** Node.js has a C library of its own, so only its copy of libuv knows what its descriptors mean. */
  readonly #node = new Library(null);

  get isWine(): boolean {
    const { kernel } = this;
    const ntdll = kernel.call("intptr_t GetModuleHandleW(str16)", "ntdll.dll");
    return kernel.call("intptr_t GetProcAddress(intptr_t, const char *)", ntdll, "wine_get_version") !== 0;
  }

  lastError(): number {
    return this.kernel.call("uint32_t GetLastError()");
  }

  /** Makes an error from GetLastError, for the call that has just failed. */
  failure(call: string): WindowsError {
    const number = this.lastError();
    const text = Buffer.alloc(MESSAGE.chars * 2);
    const length = this.kernel.call(
      "uint32_t FormatMessageW(uint32_t, void *, uint32_t, uint32_t, void *, uint32_t, void *)",
      MESSAGE.fromSystem | MESSAGE.ignoreInserts | MESSAGE.oneLine,
      null,
      number,
      0,
      text,
      MESSAGE.chars,
      null,
    );
    const words = text.toString("utf16le", 0, length * 2).replace(/[.\s]+$/, "");
    return new WindowsError(call, number, `${words} (error ${number})`.trimStart());
  }

  /** Calls a function that returns 0 or INVALID_HANDLE when it fails. */
  must(library: Library, signature: string, ...args: unknown[]): number {
    const result = library.call(signature, ...args);
    if (result !== 0 && result !== INVALID_HANDLE) return result;
    throw this.failure(/(\w+)\(/.exec(signature)?.[1] ?? signature);
  }

  close(handle: Handle): void {
    this.kernel.call("int CloseHandle(intptr_t)", handle);
  }

  /** Copies a handle from one process to another, and returns its value there. Undefined if either has ended. */
  duplicate(
    handle: Handle,
    from: Handle,
    to: Handle,
    { inheritable = false, closesSource = false } = {},
  ): Handle | undefined {
    const options = DUPLICATE.sameAccess | (closesSource ? DUPLICATE.closeSource : 0);
    const copy = new BigInt64Array(1);
    const isDone = this.kernel.call(
      "int DuplicateHandle(intptr_t, intptr_t, intptr_t, void *, uint32_t, int, uint32_t)",
      ...[from, handle, to, copy, 0, Number(inheritable), options],
    );
    return isDone ? Number(copy[0]) : undefined;
  }

  /** Another handle of our own to the same object. */
  copy(handle: Handle, inheritable = false): Handle {
    const copy = this.duplicate(handle, OWN_PROCESS, OWN_PROCESS, { inheritable });
    if (copy === undefined) throw this.failure("DuplicateHandle");
    return copy;
  }

  handleOf(fd: number): Handle {
    return this.#node.call("intptr_t uv_get_osfhandle(int)", fd);
  }

  /** From now on it is the descriptor that is closed, and not the handle. */
  descriptorFor(handle: Handle): number {
    const fd = this.#node.call("int uv_open_osfhandle(intptr_t)", handle);
    if (fd >= 0) return fd;
    this.close(handle);
    throw new Error("Heartwood has too many open files");
  }
}

/** A structure's bytes. The members that are left out are 0. */
export function pack(layout: Layout, members: object = {}): Buffer {
  const bytes = Buffer.alloc(koffi.sizeof(layout));
  koffi.encode(bytes, layout, members);
  return bytes;
}

export function unpack<Members>(layout: Layout, bytes: Buffer): Members {
  return koffi.decode(bytes, layout) as Members;
}
