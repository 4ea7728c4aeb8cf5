// A run's mark is kept in a resource limit, which pam_limits can reset, and on Debian does. So a run also carries a
// hint: a small number in a scheduler setting that `su`, `sudo` and PAM leave alone, and that can differ slightly
// from its default without harm.
import type { Libc } from "./libc.ts";
import { readProc } from "./proc.ts";

/** The number of different hints. Two runs can have the same one, so a hint alone proves nothing. */
export const HINTS = 32_768;

const PRCTL = "int prctl(int, long, long, long, long)";
const [PR_SET_TIMERSLACK, PR_GET_TIMERSLACK] = [29, 30];
const CAP_SYS_NICE = 23n;
const SLACK_NS = { usual: 50_000, least: 20_001 } as const;

/** The C library has had no function for sched_setattr until lately. sched_getattr is the next number. */
const SYS_SCHED_SETATTR: Partial<Record<string, number>> = { x64: 314, arm64: 274, riscv64: 274 };
const SCHED_ATTR = { bytes: 48, policy: 4, runtime: 24 } as const;
const SCHED_OTHER = 0;

/** Stores a hint in a setting of a process, as an odd number of nanoseconds that nobody would choose by hand. */
export interface HintCarrier {
  /** Sets this thread's hint, which a child inherits. Undefined puts the default back. */
  set(hint: number | undefined): void;
  of(pid: number): number | undefined;
}

export function slackHintOf(pid: number): number | undefined {
  const hint = (Number(readProc(`${pid}/timerslack_ns`)) - SLACK_NS.least) / 2;
  return Number.isInteger(hint) && hint >= 0 && hint < HINTS ? hint : undefined;
}

/** The timer slack, from 20 to 86 µs. Reading another process's takes CAP_SYS_NICE. */
function inTimerSlack(libc: Libc, status: string): HintCarrier | undefined {
  const capabilities = BigInt(`0x${/^CapEff:\t(\w+)/m.exec(status)?.[1] ?? "0"}`);
  // A slack that someone has chosen for us is meant for our children too.
  const isUsual = libc.call(PRCTL, PR_GET_TIMERSLACK, 0, 0, 0, 0) === SLACK_NS.usual;
  if (((capabilities >> CAP_SYS_NICE) & 1n) === 0n || !isUsual) return undefined;
  return {
    set(hint) {
      libc.call(
        PRCTL,
        PR_SET_TIMERSLACK,
        hint === undefined ? SLACK_NS.usual : SLACK_NS.least + 2 * hint,
        0,
        0,
        0,
      );
    },
    of: slackHintOf,
  };
}

/** The scheduler's time slice, within 66 µs of its default of a few milliseconds. From Linux 6.12, anyone may set and read it. */
function inTimeSlice(libc: Libc, status: string): HintCarrier | undefined {
  const setattr = SYS_SCHED_SETATTR[process.arch];
  // A systemd unit's SystemCallFilter may answer this call by killing us.
  const mayBeFiltered = /^Seccomp:\t2/m.test(status) && process.env.INVOCATION_ID !== undefined;
  if (setattr === undefined || mayBeFiltered) return undefined;
  const attr = Buffer.alloc(SCHED_ATTR.bytes);
  /** Fills `attr` too. 0 for a process that is gone or has another policy, and before Linux 6.12. */
  const sliceOf = (pid: number): number => {
    const signature = "long syscall(long, int, void *, unsigned int, unsigned int)";
    const isRead = libc.call(signature, setattr + 1, pid, attr, SCHED_ATTR.bytes, 0) === 0;
    const isPlain = isRead && attr.readUInt32LE(SCHED_ATTR.policy) === SCHED_OTHER;
    return isPlain ? Number(attr.readBigUInt64LE(SCHED_ATTR.runtime)) : 0;
  };
  const usualNs = sliceOf(0);
  if (usualNs === 0) return undefined;
  const baseNs = usualNs - (usualNs % (2 * HINTS));
  return {
    set(hint) {
      // Our priority is set along with it, and may have been changed since we last looked.
      if (sliceOf(0) === 0) return;
      attr.writeBigUInt64LE(BigInt(hint === undefined ? 0 : baseNs + 2 * hint + 1), SCHED_ATTR.runtime);
      libc.call("long syscall(long, int, void *, unsigned int)", setattr, 0, attr, 0);
    },
    of(pid) {
      const sliceNs = sliceOf(pid);
      return sliceNs % 2 === 1 ? ((sliceNs - 1) / 2) % HINTS : undefined;
    },
  };
}

/** Undefined if we could read no hint back. */
export function hintCarrier(libc: Libc): HintCarrier | undefined {
  const status = readProc("self/status");
  return inTimerSlack(libc, status) ?? inTimeSlice(libc, status);
}
