import { readdirSync, readlinkSync } from "node:fs";
import { codeOf } from "../../errors.ts";
import type { ProcessId } from "../os.ts";
import { readProc } from "./proc.ts";

const LISTEN_STATE = "0A";

/** The sockets that listen on a TCP port, as /proc/PID/fd names them. The columns are in proc_net(5). */
function listenersOn(port: number): string[] {
  const rows = `${readProc("net/tcp")}${readProc("net/tcp6")}`
    .split("\n")
    .map((row) => row.trim().split(/ +/));
  return rows
    .filter(
      ([, local = "", , state]) => state === LISTEN_STATE && Number(`0x${local.split(":")[1]}`) === port,
    )
    .map((columns) => `socket:[${columns[9]}]`);
}

/** A process or a descriptor can go at any moment. */
function unlessGone<T>(read: () => T): T | undefined {
  try {
    return read();
  } catch (error) {
    if (codeOf(error) === "ENOENT" || codeOf(error) === "ESRCH") return undefined;
    throw error;
  }
}

/** False too if that cannot be known, as when one of the members may not be inspected. */
export function isPortHeldByOthers(port: number, members: readonly ProcessId[]): boolean {
  try {
    const listeners = listenersOn(port);
    const holdsOne = ({ pid }: ProcessId): boolean =>
      (unlessGone(() => readdirSync(`/proc/${pid}/fd`)) ?? []).some((fd) =>
        listeners.includes(unlessGone(() => readlinkSync(`/proc/${pid}/fd/${fd}`)) ?? ""),
      );
    return listeners.length > 0 && !members.some(holdsOne);
  } catch {
    return false;
  }
}
