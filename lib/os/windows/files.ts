// The lock, and files for their owner alone. Windows ignores the modes that Node.js passes.
import { toNamespacedPath } from "node:path";
import koffi from "koffi";
import { type Api, ERROR, type Handle, INVALID_HANDLE, OWN_PROCESS, pack } from "./api.ts";

export const ACCESS = {
  read: 0x8000_0000,
  write: 0x4000_0000,
  readAttributes: 0x80,
  writeAttributes: 0x100,
} as const;
export const SHARE = { none: 0, read: 1, write: 2, delete: 4 } as const;
export const DISPOSITION = { createNew: 1, existing: 3, always: 4 } as const;
export const CREATE_FILE =
  "intptr_t CreateFileW(str16, uint32_t, uint32_t, void *, uint32_t, uint32_t, intptr_t)";

const TOKEN = { query: 8, user: 1, bytes: 256 } as const;
const SDDL_REVISION = 1;
const OWNER_INFORMATION = 1;
const DACL_INFORMATION = 4;
const DESCRIPTOR_BYTES = 256;
const SECURITY_ATTRIBUTES = koffi.struct({ size: "uint32_t", descriptor: "void *", inherit: "int" });

/** Leaves the file open, sharing it with readers only, so the lock lasts until the last copy of the handle is closed. */
function openUnshared(api: Api, file: string, access: number, disposition: number): Handle {
  const share = SHARE.read | SHARE.delete;
  return api.kernel.call(CREATE_FILE, toNamespacedPath(file), access, share, null, disposition, 0, 0);
}

export function lock(api: Api, file: string): number | undefined {
  const handle = openUnshared(api, file, ACCESS.read + ACCESS.write, DISPOSITION.always);
  if (handle !== INVALID_HANDLE) return api.descriptorFor(handle);
  if (api.lastError() === ERROR.sharingViolation) return undefined;
  throw api.failure(`opening ${file}`);
}

export function isLocked(api: Api, file: string): boolean {
  const handle = openUnshared(api, file, ACCESS.read, DISPOSITION.existing);
  if (handle !== INVALID_HANDLE) {
    api.close(handle);
    return false;
  }
  const error = api.lastError();
  if (error === ERROR.fileNotFound || error === ERROR.pathNotFound) return false;
  if (error === ERROR.sharingViolation) return true;
  throw api.failure(`opening ${file}`);
}

/** Runs a call that allocates its result, and frees that after `use`. */
function withAllocated<T>(api: Api, call: (result: BigUint64Array) => void, use: (address: bigint) => T): T {
  const result = new BigUint64Array(1);
  call(result);
  const [address = 0n] = result;
  try {
    return use(address);
  } finally {
    api.kernel.call("intptr_t LocalFree(void *)", address);
  }
}

/** Such as "S-1-5-21-…". */
function textOfSid(api: Api, sid: bigint): string {
  return withAllocated(
    api,
    (text) => api.must(api.security, "int ConvertSidToStringSidW(void *, void *)", sid, text),
    (text) => koffi.decode(text, "char16_t", -1) as string,
  );
}

function ownUser(api: Api): string {
  const { security } = api;
  const opened = new BigInt64Array(1);
  api.must(security, "int OpenProcessToken(intptr_t, uint32_t, void *)", OWN_PROCESS, TOKEN.query, opened);
  const token = Number(opened[0]);
  try {
    const user = Buffer.alloc(TOKEN.bytes);
    const ask = "int GetTokenInformation(intptr_t, int, void *, uint32_t, void *)";
    api.must(security, ask, token, TOKEN.user, user, user.length, new Uint32Array(1));
    return textOfSid(api, user.readBigUInt64LE());
  } finally {
    api.close(token);
  }
}

/** Full access for this user and the system, and nothing inherited from the folder above. */
function withOwnerOnly<T>(api: Api, inheritance: "" | "OICI", use: (descriptor: bigint) => T, owner = ""): T {
  const rules = [ownUser(api), "SY"].map((who) => `(A;${inheritance};FA;;;${who})`).join("");
  const parse = "int ConvertStringSecurityDescriptorToSecurityDescriptorW(str16, uint32_t, void *, void *)";
  return withAllocated(
    api,
    (descriptor) => api.must(api.security, parse, `${owner}D:P${rules}`, SDDL_REVISION, descriptor, null),
    use,
  );
}

function attributesOf(descriptor: bigint): Buffer {
  return pack(SECURITY_ATTRIBUTES, { size: koffi.sizeof(SECURITY_ATTRIBUTES), descriptor });
}

/** The attributes for a private object that `isOwnedByUs`. An elevated process's would otherwise be the Administrators'. */
export function withPrivateAttributes<T>(api: Api, use: (attributes: Buffer) => T): T {
  return withOwnerOnly(api, "", (descriptor) => use(attributesOf(descriptor)), `O:${ownUser(api)}`);
}

/** Without privilege, no other user can make an object that has this one as its owner. */
export function isOwnedByUs(api: Api, object: Handle): boolean {
  const { security } = api;
  const [descriptor, owner, unused] = [
    Buffer.alloc(DESCRIPTOR_BYTES),
    new BigUint64Array(1),
    new Uint32Array(1),
  ];
  const ask = "int GetKernelObjectSecurity(intptr_t, uint32_t, void *, uint32_t, void *)";
  if (security.call(ask, object, OWNER_INFORMATION, descriptor, descriptor.length, unused))
    security.call("int GetSecurityDescriptorOwner(void *, void *, void *)", descriptor, owner, unused);
  const [sid = 0n] = owner;
  return sid !== 0n && textOfSid(api, sid) === ownUser(api);
}

/** It is private from its first moment: a handle that another user opened earlier would stay good. */
export function createPrivate(api: Api, file: string): number {
  return withOwnerOnly(api, "", (descriptor) => {
    const attributes = attributesOf(descriptor);
    const path = toNamespacedPath(file);
    const handle = api.kernel.call(
      CREATE_FILE,
      path,
      ACCESS.write,
      SHARE.none,
      attributes,
      DISPOSITION.createNew,
      0,
      0,
    );
    if (handle === INVALID_HANDLE) throw api.failure(`creating ${file}`);
    return api.descriptorFor(handle);
  });
}

export function makePrivate(api: Api, folder: string): void {
  withOwnerOnly(api, "OICI", (descriptor) => {
    const set = "int SetFileSecurityW(str16, uint32_t, void *)";
    if (!api.security.call(set, toNamespacedPath(folder), DACL_INFORMATION, descriptor))
      throw api.failure(`closing ${folder} to other users`);
  });
}
