import { MAX_TIMER_MS } from "../async/wait.ts";
import { messageOf } from "../errors.ts";

/** Set to 1 by a manager, such as launchd, that runs a foreground `up` again when it has been killed. */
export const KEPT_ALIVE_VARIABLE = "HEARTWOOD_KEPT_ALIVE";

/** What a launcher tells the init system that started it. */
export interface InitSystem {
  ready(): void;
  stopping(): void;
  /** Makes this process's exit code the unit's. From then on its end is the unit's end, so call it last. */
  becomeMain(): void;
}

/**
 * The environment for a detached launcher. It and the supervisor speak for the unit only if the unit's own
 * command is this `up -d`, and not if that was run by some other service.
 */
export function environmentToDetach(): NodeJS.ProcessEnv {
  const { NOTIFY_SOCKET, WATCHDOG_USEC, WATCHDOG_PID, ...rest } = process.env;
  return Number(WATCHDOG_PID) === process.pid ? { ...rest, NOTIFY_SOCKET, WATCHDOG_USEC } : rest;
}

/**
 * Speaks systemd's notify protocol if NOTIFY_SOCKET is set, and feeds its watchdog from this event loop.
 * A detached launcher and its supervisor both feed it, since either can replace the other.
 */
export async function joinInitSystem(warn: (text: string) => void): Promise<InitSystem | undefined> {
  const { NOTIFY_SOCKET, WATCHDOG_USEC, WATCHDOG_PID = String(process.pid) } = process.env;
  if (!NOTIFY_SOCKET || process.platform !== "linux") return undefined;
  const { openNotifier } = await import("../os/systemd.ts");
  let notify: ((message: string) => void) | undefined;
  let failing = false;
  const send = (message: string): void => {
    try {
      notify ??= openNotifier(NOTIFY_SOCKET);
      notify(message);
      failing = false;
    } catch (error) {
      if (!failing) warn(`the init system cannot be told ${message} at NOTIFY_SOCKET: ${messageOf(error)}`);
      failing = true;
    }
  };

  const watchdogMs = Number(WATCHDOG_USEC) / 1000;
  if (watchdogMs > 0 && Number(WATCHDOG_PID) === process.pid)
    setInterval(send, Math.min(watchdogMs / 3, MAX_TIMER_MS), "WATCHDOG=1").unref();
  let stopping = false;
  return {
    ready() {
      if (!stopping) send("READY=1");
    },
    stopping() {
      if (!stopping) send("STOPPING=1");
      stopping = true;
    },
    becomeMain: () => send(`MAINPID=${process.pid}`),
  };
}
