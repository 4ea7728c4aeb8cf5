import { availableEnvironment, type Environment, fillSecret } from "./environment.ts";
import { NOT_A_URL } from "./incidents.ts";
import { proxyFor } from "./proxy.ts";
import type { Config, Diagnostic } from "./types.ts";
import { isHttpUrl } from "./values.ts";

/** The URL is empty if none is set or there is a problem. A problem names variables and never quotes a value. */
export function fillDeadmanUrl(
  { folder, sweep }: Config,
  base: Environment,
): { url: string; proxy: string; problems: Diagnostic[] } {
  if (sweep.deadmanUrl === null) return { url: "", proxy: "", problems: [] };
  const env = availableEnvironment(folder, base, sweep.env);
  const { value: url, problems } = fillSecret(["deadman_url"], sweep.deadmanUrl, env, isHttpUrl, NOT_A_URL);
  return { url, proxy: proxyFor(url, env), problems };
}
