import { closeSync, openSync } from "node:fs";
import koffi from "koffi";
import type { OperatingSystem } from "../os.ts";

export function linux(): OperatingSystem {
  const flock = koffi.load(null).func("int flock(int, int)");
  const lock = (file: string, mode: number): number | undefined => {
    const fd = openSync(file, "a", 0o600);
    if (flock(fd, mode | 4) === 0) return fd;
    closeSync(fd);
    return undefined;
  };
  return {
    lock: (file) => lock(file, 2),
    isLocked(file) {
      const fd = lock(file, 1);
      if (fd !== undefined) closeSync(fd);
      return fd === undefined;
    },
  } as OperatingSystem;
}
