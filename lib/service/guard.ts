import { isIP } from "node:net";
import { isLoopback } from "../instance/endpoints.ts";

export interface Site {
  readonly bind: string;
  /** This machine's own name. */
  readonly hostname: string;
  /** The name by which it was told that it is reached. */
  readonly host?: string;
}

export interface RequestFacts {
  readonly host: string | undefined;
  readonly origin: string | undefined;
  /** Whether it carries a token of this instance, which no other site's page has. */
  readonly hasToken: boolean;
}

/** The name or address in a Host header. The port is left out, since a tunnel may change it. */
function nameIn(host: string): string | undefined {
  const match = /^(?:\[([\da-f:.]+)\]|([\w.-]+?)\.?)(?::\d{1,5})?$/i.exec(host);
  return match && URL.canParse(`http://${host}`) ? (match[1] ?? match[2])?.toLowerCase() : undefined;
}

/**
 * DNS rebinding needs a name that the attacker can register. An address is not one, and nor is a
 * name with no dot, such as a container's. Beyond loopback we cannot know all our names, so there a
 * valid token allows any other.
 */
function isOurs(name: string, site: Site, hasToken: boolean): boolean {
  if (isLoopback(name) || name.endsWith(".localhost") || name === site.host?.toLowerCase()) return true;
  if (isLoopback(site.bind)) return false;
  const known = [site.bind, site.hostname].some((own) => own.toLowerCase() === name);
  return known || isIP(name) !== 0 || !name.includes(".") || hasToken;
}

/** Why a request may come from another site's page, and must be refused. Undefined if it may pass. */
export function refusalOf(site: Site, { host = "", origin, hasToken }: RequestFacts): string | undefined {
  const name = nameIn(host);
  if (name === undefined || !isOurs(name, site, hasToken)) {
    const remedy = isLoopback(site.bind) ? "127.0.0.1 or localhost" : "its IP address, or send a token";
    return `The Host header does not name this server. Use ${remedy}.`;
  }
  // A proxy in front may have added TLS, so the scheme can be either.
  if (
    origin === undefined ||
    ["http", "https"].some((scheme) => new URL(`${scheme}://${host}`).origin === origin)
  )
    return undefined;
  return "The Origin header names another site, whose pages cannot call this server.";
}
