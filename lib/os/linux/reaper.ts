// Reaps the orphans that pass to this process, and says how each ended.
import type { OperatingSystem } from "../os.ts";
import { becomeSubreaper, zombieExit } from "./exits.ts";
import { IS_32_BIT, type Libc, WNOHANG } from "./libc.ts";
import { childrenOfThread, statOf } from "./proc.ts";

const P_ALL = 0;
const WEXITED = 4;
const WNOWAIT = 0x1000000;
const SIGINFO = { bytes: 128, pidOffset: IS_32_BIT ? 12 : 16 } as const;
/** When more than this many have ended together, it is cheaper to look at every child once. */
const MOST_ONE_BY_ONE = 16;

/** A child that has ended, which is left unreaped. 0 if there is none. */
function firstZombie(libc: Libc): number {
  const info = Buffer.alloc(SIGINFO.bytes);
  libc.call("int waitid(int, int, void *, int)", P_ALL, 0, info, WEXITED | WNOHANG | WNOWAIT);
  return info.readInt32LE(SIGINFO.pidOffset);
}

export function reapOrphans(libc: Libc, ...[own, onExits]: Parameters<OperatingSystem["reapOrphans"]>): void {
  /** Reaps those that are orphans and have ended, but only once their exits are told. Says whether there were any. */
  const reapAmong = (pids: readonly number[]): boolean => {
    const spared = own();
    const ended = pids
      .flatMap((pid) => (spared.includes(pid) ? [] : (statOf(pid) ?? [])))
      .filter(({ dead }) => dead);
    if (ended.length === 0) return false;
    onExits(ended.map(({ pid, startTime }) => ({ pid, startTime, exit: zombieExit({ pid, startTime }) })));
    for (const { pid } of ended) libc.call("int waitpid(int, void *, int)", pid, null, WNOHANG);
    return true;
  };
  const reap = (): void => {
    for (let count = 0; count < MOST_ONE_BY_ONE; count++) {
      const pid = firstZombie(libc);
      if (pid === 0) return;
      // One that Node.js has yet to reap hides those after it.
      if (!reapAmong([pid])) break;
    }
    reapAmong(childrenOfThread(process.pid, process.pid));
  };
  becomeSubreaper(libc);
  process.on("SIGCHLD", reap);
  // After an exec, some may have ended already.
  reap();
}
