import type { IncomingMessage, ServerResponse } from "node:http";
import type { Authority } from "../../../lib/access/authority.ts";
import { RpcError } from "../../../lib/rpc/errors.ts";
import type { Relay } from "../heartbeats/relay.ts";
import { Repeats } from "./repeats.ts";
import { okBytes } from "./respond.ts";

/** Takes the plain pings that come again on their connections. */
export class RepeatedPings {
  readonly #authority: Authority;
  readonly #relay: Relay;
  readonly #repeats = new Repeats();
  /** The response has a date, and so is good for one second. */
  #ok: { readonly second: number; readonly bytes: Buffer } | undefined;

  constructor(authority: Authority, relay: Relay) {
    this.#authority = authority;
    this.#relay = relay;
  }

  allow(request: IncomingMessage, response: ServerResponse, token: string): void {
    this.#repeats.allow(request, response, () => this.#take(token));
  }

  /** The token is checked each time, and the usual route words a refusal. */
  #take(token: string): Buffer | undefined {
    const caller = this.#authority.identify(token);
    if (caller instanceof RpcError || caller.scope !== "ping") return undefined;
    this.#relay.add(caller, undefined, "ping");
    const second = Math.floor(Date.now() / 1000);
    if (this.#ok?.second !== second) this.#ok = { second, bytes: okBytes(new Date(second * 1000)) };
    return this.#ok.bytes;
  }
}
