import { once } from "node:events";
import { connect } from "node:net";
import { messageOf } from "../lib/errors.ts";
import type { DirectAlert } from "../lib/incidents/direct.ts";
import { hostOf, portOf } from "../lib/instance/endpoints.ts";
import type { StateFolder } from "../lib/instance/state-folder.ts";
import type { GroupRunner } from "../lib/os/run-command.ts";

const ALERT_AFTER_MS = 15_000;

/**
 * A time in which no supervisor can start. The restart-manager tells the sinks of that. If it is gone too, the
 * launcher tells them itself.
 */
export class Outage {
  readonly #folder: StateFolder;
  #sinceMs: number | undefined;
  #commands: GroupRunner | undefined;
  #alert: Promise<DirectAlert | undefined> | undefined;

  constructor(folder: StateFolder) {
    this.#folder = folder;
  }

  /** The command sinks that are running. */
  get pids(): number[] {
    return this.#commands?.pids ?? [];
  }

  /** Call it each time that a supervisor has ended or has failed to start. */
  note(problem: string): void {
    this.#sinceMs ??= performance.now();
    if (this.#alert || performance.now() - this.#sinceMs < ALERT_AFTER_MS) return;
    this.#alert = this.#tell(problem).catch((error) => {
      console.error(`the sinks cannot be told that the supervisor does not start: ${messageOf(error)}`);
      return undefined;
    });
  }

  end(): void {
    void this.#alert?.then((alert) => alert?.resolve("it is back"));
    [this.#sinceMs, this.#alert] = [undefined, undefined];
  }

  async #tell(problem: string): Promise<DirectAlert | undefined> {
    const instance = this.#folder.readInstance();
    if (!instance || instance.peers) return undefined;
    const socket = connect(portOf(instance, "restart-manager", "grpc"), hostOf(instance));
    const isThere = await once(socket, "connect").then(
      () => true,
      () => false,
    );
    socket.destroy();
    if (isThere) return undefined;
    const alerts = await import("./alert.ts");
    this.#commands ??= new alerts.GroupRunner();
    return alerts.openAlert(this.#commands, instance.configFile, instance.overlays, problem);
  }
}
