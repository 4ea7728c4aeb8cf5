import type { Endpoints } from "../instance/endpoints.ts";

/** The variable in which `heartwood service` gives a service its ServiceArgs, as JSON. */
export const ARGS_VARIABLE = "HEARTWOOD_SERVICE_ARGS";

/** What a service that runs alone is told, in place of reading it from the supervisor's state folder. */
export interface ServiceArgs {
  readonly stateDir: string;
  readonly endpoints: Endpoints;
  readonly secret: string;
  /** Where the secret came from, if from a file. It is read again once the supervisor has another secret. */
  readonly secretFile?: string;
}
