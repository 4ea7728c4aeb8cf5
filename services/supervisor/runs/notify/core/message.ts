// One message of systemd's notify protocol: lines of NAME=value. Whatever is unknown or malformed is ignored.

/** systemd takes no longer message either. */
export const MAX_MESSAGE_BYTES = 4096;
const MAX_STATUS_CHARACTERS = 500;
/** The longest time that a timer can hold. */
const MAX_MS = 2 ** 31 - 1;

export interface Message {
  readonly isReady: boolean;
  readonly isStopping: boolean;
  readonly isHeartbeat: boolean;
  /** WATCHDOG=trigger, by which a program says that it has failed. */
  readonly isTrigger: boolean;
  /** Empty clears it. */
  readonly status?: string;
  readonly mainPid?: number;
  readonly extendMs?: number;
  /** A new heartbeat timeout. With 0, it need send no more heartbeats. */
  readonly watchdogMs?: number;
}

/** What a run has said that holds until it says otherwise. It is stored with the run. */
export type Notified = Partial<Pick<Message, "isReady" | "isStopping" | "status" | "watchdogMs">>;

export function parseMessage(text: string): Message {
  const lines = text.replace(/\0$/, "").split("\n");
  const textOf = (name: string): string | undefined =>
    lines.find((line) => line.startsWith(`${name}=`))?.slice(name.length + 1);
  const numberOf = (name: string): number | undefined =>
    /^\d{1,20}$/.test(textOf(name) ?? "") ? Number(textOf(name)) : undefined;
  const msOf = (name: string): number | undefined => {
    const microseconds = numberOf(name);
    return microseconds === undefined ? undefined : Math.min(Math.ceil(microseconds / 1000), MAX_MS);
  };
  const isStopping = lines.includes("STOPPING=1");
  return {
    isReady: !isStopping && lines.includes("READY=1"),
    isStopping,
    isHeartbeat: lines.includes("WATCHDOG=1"),
    isTrigger: lines.includes("WATCHDOG=trigger"),
    status: textOf("STATUS"),
    mainPid: numberOf("MAINPID"),
    extendMs: msOf("EXTEND_TIMEOUT_USEC"),
    watchdogMs: msOf("WATCHDOG_USEC"),
  };
}

/** The same object if the message changes nothing. Only a run that is ready can say that it is stopping. */
export function afterMessage(before: Notified, message: Message): Notified {
  const after = {
    isReady: before.isReady || message.isReady || undefined,
    isStopping: before.isStopping || (before.isReady && message.isStopping) || undefined,
    status: message.status ?? before.status,
    watchdogMs: message.watchdogMs ?? before.watchdogMs,
  };
  const names = Object.keys(after) as (keyof Notified)[];
  return names.every((name) => after[name] === before[name]) ? before : after;
}

/** Cuts a status to a length that suits a row. Mask it first, since half a secret would not be recognised. */
export function shownStatus(status: string): string {
  const characters = [...status.trim()];
  return (
    characters.slice(0, MAX_STATUS_CHARACTERS).join("") +
    (characters.length > MAX_STATUS_CHARACTERS ? "…" : "")
  );
}
