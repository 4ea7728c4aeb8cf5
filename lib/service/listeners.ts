import type { Protocol } from "../instance/endpoints.ts";

/** The variable in which the supervisor gives a service its Listeners, as JSON. */
export const LISTENERS_VARIABLE = "HEARTWOOD_SERVICE_LISTENERS";

/**
 * The descriptors of sockets that were listening before the service started, so that early calls wait for it.
 * `socket` is the router's. The service binds for itself any that is left out.
 */
export type Listeners = { readonly [Kind in Protocol | "socket"]?: number };
