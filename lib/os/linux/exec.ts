import { F_DUPFD_CLOEXEC, type Libc } from "./libc.ts";

/**
 * Makes this process run another program, with `fds` as its descriptors from 0 on. It keeps its pid and its children.
 * If that fails it throws, and the process's low descriptors may have been replaced.
 */
export function exec(libc: Libc, argv: readonly string[], fds: readonly number[]): never {
  // The copies are out of the way of every target, and `dup2` from one leaves the target open across the exec.
  const copies = fds.map((fd) =>
    libc.must("int fcntl(int, int, ...)", fd, F_DUPFD_CLOEXEC, "int", fds.length),
  );
  for (const [target, copy] of copies.entries()) libc.must("int dup2(int, int)", copy, target);
  const env = Object.entries(process.env).map(([name, value]) => `${name}=${value}`);
  libc.call(
    "int execve(const char *, const char **, const char **)",
    argv[0],
    [...argv, null],
    [...env, null],
  );
  throw new Error(`execve failed with ${libc.errno}`);
}
