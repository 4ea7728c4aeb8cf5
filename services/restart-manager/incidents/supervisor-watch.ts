import { formatDuration } from "../../../lib/config/units.ts";
import { EMPTY_OWN_REPORT, type Incidents } from "./incidents.ts";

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
    this.#incidents.apply({
      ...EMPTY_OWN_REPORT,
      recoveries: [{ ...SUBJECT, why: "it is back", by: "recovery" }],
    });
  }

  onDisconnect(): void {
    const cause = `${SUBJECT.path} has been away for ${formatDuration(ABSENCE_MS)}, so no child that fails is restarted; launcher.log in its state folder may say why`;
    const trouble = { ...SUBJECT, count: 1, owner: "", cause, lastLines: [], signature: "" };
    clearTimeout(this.#timer);
    this.#timer = setTimeout(
      () => this.#incidents.apply({ ...EMPTY_OWN_REPORT, troubles: [trouble] }),
      ABSENCE_MS,
    ).unref();
  }
}
