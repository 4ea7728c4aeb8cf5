// What the launcher and the supervisor say to each other. Each holds the state folder's lock and one
// end of a socket, and so learns of the other's death from the end of the stream. An older launcher
// starts a newer supervisor in an upgrade, so these shapes may only grow.
import type { Duplex } from "node:stream";
import type { ProcessId } from "../os/os.ts";
import type { Endpoints } from "./endpoints.ts";
import type { Installation } from "./installation.ts";

export const LOCK_FD = 3;
export const CHANNEL_FD = 4;
/** The ends of the queue that keeps the children's sockets and terminals open. They are passed if `hasQueue` is set. */
export const QUEUE_FDS = [5, 6] as const;
/** How to ask Node.js for the channel. On Windows a read on a plain "pipe" holds up every write. */
export const CHANNEL_STDIO = "overlapped";

/** The supervisor says `alive` this often, and every second while it starts or ends. Every launcher waits far longer. */
export const ALIVE_MS = 5000;

/** A launcher that finds this file in the state folder kills its supervisor and ends. The children run on. */
export const STOP_FILE = "stop-launcher";

export type Mode =
  /** Read the config file. With `apart`, listen as that says and run none of the other services. */
  | {
      readonly kind: "up";
      readonly configFile: string;
      readonly overlays?: readonly string[];
      readonly port: number | null;
      readonly apart?: Endpoints;
    }
  /** Carry on from the stored state. `because` tells what became of the last supervisor, and `cause` is its kind. */
  | { readonly kind: "resume"; readonly because: string; readonly cause?: "command" | "exit" | "unhealthy" }
  /** Stop whatever a killed instance left, and start nothing. */
  | { readonly kind: "down"; readonly keepHolds?: boolean };

/** The supervisor's one argument, as JSON. */
export interface SupervisorArgs {
  readonly stateDir: string;
  readonly detached: boolean;
  readonly launcherPid: number;
  readonly hasQueue?: boolean;
  readonly mode: Mode;
}

/** A detached launcher's one argument, as JSON. With no mode, its channel leads to a supervisor that is running. */
export type LauncherArgs = { readonly stateDir: string; readonly hasQueue?: boolean } & (
  | { readonly mode: Mode }
  | { readonly supervisorPid: number }
);

export type ToSupervisor = { readonly type: "shutdown"; readonly signal: string } | { readonly type: "kill" };

export interface Outcome {
  readonly exitCode: number;
  readonly message: string;
}

export type FromSupervisor =
  | { readonly type: "alive" }
  /** Its state is stored and its ports are open. */
  | { readonly type: "listening" }
  | { readonly type: "started" }
  /** The state folder has a new secret, which is the one to put back from now on. */
  | { readonly type: "secret_replaced" }
  /** A main process, whose exit the launcher is to record if no supervisor is there to see it. */
  | { readonly type: "watch"; readonly main: ProcessId }
  /** Something that the person who typed `up` should see. */
  | { readonly type: "notice"; readonly text: string }
  | { readonly type: "upgrade"; readonly installation: Installation }
  /** It could not begin. */
  | ({ readonly type: "fatal" } & Outcome)
  | ({ readonly type: "finished" } & Outcome);

/** JSON messages, one a line. */
export class JsonChannel<In, Out> {
  readonly closed: Promise<void>;
  readonly #socket: Duplex;

  constructor(socket: Duplex, onMessage: (message: In) => void) {
    this.#socket = socket;
    let pending = "";
    socket.setEncoding("utf8").on("data", (text: string) => {
      const lines = (pending + text).split("\n");
      pending = lines.pop() ?? "";
      for (const line of lines) onMessage(JSON.parse(line) as In);
    });
    // The other side's death is what `closed` reports; it is no error.
    socket.on("error", () => {});
    this.closed = new Promise((resolve) => socket.once("close", resolve));
  }

  /** Whether earlier messages are still waiting for the other side to read. */
  get backedUp(): boolean {
    return this.#socket.writableLength > 0;
  }

  /** Resolves once the system has the message, or the channel is closed. */
  send(message: Out): Promise<void> {
    return new Promise((resolve) => this.#socket.write(`${JSON.stringify(message)}\n`, () => resolve()));
  }
}
