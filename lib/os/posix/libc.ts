import koffi from "koffi";
import { Library } from "../library.ts";

/** Maps each error's number to its name, or to the first if it has two. */
const ERRNO_NAMES = new Map(
  Object.entries(koffi.os.errno)
    .map(([name, number]) => [number, name] as const)
    .reverse(),
);

export class Libc extends Library {
  /** The name of the last call's error. */
  get errno(): string {
    return errnoName(koffi.errno());
  }

  /** As `call`, for a function that returns -1 and sets errno when it fails. */
  must(signature: string, ...args: unknown[]): number {
    const result = this.call(signature, ...args);
    if (result !== -1) return result;
    const code = this.errno;
    throw Object.assign(new Error(`${/(\w+)\(/.exec(signature)?.[1]} failed with ${code}`), { code });
  }
}

export function errnoName(errno: number): string {
  return ERRNO_NAMES.get(errno) ?? `errno ${errno}`;
}

export interface Poller {
  stop(): void;
  start(): void;
  close(): void;
}

/** Calls back once in each turn of the event loop for as long as the descriptor is ready. */
export function poll(fd: number, direction: "readable" | "writable", onReady: () => void): Poller {
  let active = true;
  let scheduled = false;
  // koffi calls this outside Node.js's callback scope, where promises would not run and errors would be lost.
  const schedule = (): void => {
    if (scheduled) return;
    scheduled = true;
    setImmediate(() => {
      scheduled = false;
      if (active) onReady();
    });
  };
  const options = { readable: false, writable: false, [direction]: true };
  let handle: ReturnType<typeof koffi.node.poll> | undefined = koffi.node.poll(fd, options, schedule);
  return {
    stop() {
      active = false;
      handle?.stop();
    },
    start() {
      active = handle !== undefined;
      handle?.start(options, schedule);
    },
    close() {
      active = false;
      handle?.close();
      handle = undefined;
    },
  };
}
