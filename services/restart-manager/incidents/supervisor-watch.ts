import { formatDuration } from "../../../lib/config/units.ts";
import type { Incidents } from "./incidents.ts";

/** A supervisor that is killed or upgraded is back much sooner. */
const ABSENCE_MS = 15_000;
const SUBJECT = { path: "system/supervisor", kind: "service_down" } as const;

/** Opens an incident when the supervisor goes away and does not come back, since it cannot report that itself. */
export class SupervisorWatch {
  readonly #incidents: Incidents;
  #timer: NodeJS.Timeout | undefined;

  constructor(incidents: Incidents) {
    this.#incidents = incidents;
  }

  onConnect(): void {
    clearTimeout(this.#timer);
    this.#incidents.recover(SUBJECT, "it is back");
  }

  onDisconnect(): void {
    const cause = `${SUBJECT.path} has been away for ${formatDuration(ABSENCE_MS)}, so no child that fails is restarted; launcher.log in its state folder may say why`;

    clearTimeout(this.#timer);
    this.#timer = setTimeout(() => this.#incidents.raise(SUBJECT, cause, ""), ABSENCE_MS).unref();
  }
}
