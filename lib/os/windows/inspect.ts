// Reads a process's parent and environment. Windows has no documented call for the environment, so this follows the
// pointers from its PEB, as a debugger does. The offsets are those of every 64-bit Windows since Vista.
import type { Api } from "./api.ts";
import { Process, RIGHTS } from "./process.ts";

const BASIC_INFORMATION = { kind: 0, words: 6, peb: 1, parent: 5 } as const;
const OFFSET = { parameters: 0x20n, environment: 0x80n, environmentSize: 0x3f0n } as const;
const MOST_ENVIRONMENT_BYTES = 4n * 1024n * 1024n;

/** All zeroes if the call fails. */
function basicInformation(api: Api, { handle }: Process): BigUint64Array {
  const words = new BigUint64Array(BASIC_INFORMATION.words);
  const ask = "int32_t NtQueryInformationProcess(intptr_t, int, void *, uint32_t, void *)";
  api.native.call(ask, handle, BASIC_INFORMATION.kind, words, words.byteLength, null);
  return words;
}

/** The pid of the process that started it. That one may have ended, and its pid passed to another. */
export function creatorOf(api: Api, member: Process): number {
  return Number(basicInformation(api, member)[BASIC_INFORMATION.parent]);
}

/**
 * Its variables, with a NUL between them. Empty if they cannot be read, and undefined if they moved while they were
 * read, as they do when a process starts.
 */
export function environmentOf(api: Api, pid: number): string | undefined {
  const member = Process.open(api, pid, RIGHTS.readMemory);
  if (!member) return "";
  const read = (address: bigint, size: number): Buffer | undefined => {
    const bytes = Buffer.alloc(size);
    const copy = "int ReadProcessMemory(intptr_t, uint64_t, void *, size_t, void *)";
    return api.kernel.call(copy, member.handle, address, bytes, size, null) ? bytes : undefined;
  };
  const wordAt = (address: bigint): bigint => read(address, 8)?.readBigUInt64LE() ?? 0n;
  const peb = basicInformation(api, member)[BASIC_INFORMATION.peb] ?? 0n;
  const locate = (): { address: bigint; size: bigint } => {
    const parameters = wordAt(peb + OFFSET.parameters);
    return {
      address: wordAt(parameters + OFFSET.environment),
      size: wordAt(parameters + OFFSET.environmentSize),
    };
  };
  try {
    const { address, size } = locate();
    if (size > MOST_ENVIRONMENT_BYTES) return "";
    const text = read(address, Number(size))?.toString("utf16le") ?? "";
    return locate().address === address ? text.split("\0\0", 1)[0] : undefined;
  } finally {
    member.close();
  }
}
