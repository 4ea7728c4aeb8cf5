// The C library, with the numbers that are Linux's own.
import type { Libc } from "../posix/libc.ts";

export { errnoName, Libc, poll } from "../posix/libc.ts";

export const RLIMIT_NOFILE = 7;
export const RLIMIT_LOCKS = 10;
export const WNOHANG = 1;
export const F_DUPFD_CLOEXEC = 1030;
export const O_CLOEXEC = 0o2000000;

export const IS_32_BIT = ["arm", "ia32"].includes(process.arch);

/** The prototype of the call whose limits are 64 bits wide. In a 32-bit glibc, plain prlimit's are not. */
export function prlimitOf(libc: Libc): string {
  const wide = "int prlimit64(int, int, void *, void *)";
  return IS_32_BIT && libc.has(wide) ? wide : "int prlimit(int, int, void *, void *)";
}

/** Our own soft and hard limit. */
export function ownLimit(libc: Libc, resource: number): BigUint64Array {
  const limit = new BigUint64Array(2);
  libc.must(prlimitOf(libc), 0, resource, null, limit);
  return limit;
}

/** Room for a struct timespec, which is two longs. */
export function newTimespec(): Int32Array | BigInt64Array {
  return IS_32_BIT ? new Int32Array(2) : new BigInt64Array(2);
}
