import { type Environment, withoutPrivate } from "../../../lib/config/environment.ts";
import { invalid } from "../../../lib/rpc/refusals.ts";

/** Checks AddChildRequest.environment, and quotes none of it. Undefined if the caller sent none. */
export function callerEnvironment(given: Environment): Environment | undefined {
  const entries = Object.entries(given);
  if (entries.some(([name, value]) => !/^[^=]+$/.test(name) || `${name}${value}`.includes("\0"))) {
    const message = 'the environment has a name that is empty or holds "=", or has a NUL character';
    throw invalid("BAD_CONFIG", message);
  }
  return entries.length > 0 ? withoutPrivate(given) : undefined;
}
