import type { SpawnRequest } from "../os.ts";
import { findProgram } from "./program.ts";

const SHELL_NAME = /^[A-Za-z_]\w*$/;

/** A shell drops variables with names such as `a.b`, so they travel under other names and `env` restores them. */
function carried(env: SpawnRequest["env"]): { env: SpawnRequest["env"]; restore: string } {
  const entries = Object.entries(env);
  const odd = entries.filter(([name]) => !SHELL_NAME.test(name));
  if (odd.length === 0) return { env, restore: "" };
  const carriers = odd.map(([name, value], index) => [`HEARTWOOD_CARRIED_${index}`, `${name}=${value}`]);
  const words = [...carriers.map(([name]) => `-u ${name}`), "--", ...carriers.map(([name]) => `"$${name}"`)];
  return {
    env: Object.fromEntries([...entries.filter(([name]) => SHELL_NAME.test(name)), ...carriers]),
    restore: `/usr/bin/env ${words.join(" ")}`,
  };
}

/**
 * The request for a shell that runs `prelude`, and then becomes the program under the same pid. Throws a SpawnError if
 * there is no such program.
 */
export function throughShell(request: SpawnRequest, prelude: string): SpawnRequest {
  const program = findProgram(request);
  const [name = "", ...args] = request.argv;
  const { env, restore } = carried(request.env);
  // The program is run by its bare name if the shell would find the same file, so that its argv[0] stays as written.
  const command = env.PATH === undefined || name.startsWith("-") ? program : name;
  return {
    ...request,
    env,
    argv: ["/bin/sh", "-c", `${prelude}exec ${restore} "$@"`, "heartwood", command, ...args],
  };
}
