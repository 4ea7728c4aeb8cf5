import { Script } from "node:vm";
import { codeOf } from "../../../../lib/errors.ts";

const TRY_MS = 500;
const ALLOWED_CPU_MICROSECONDS = 400_000;
/** Node.js can put a time limit only on a `vm` script, so the script calls our function through this global. */
const WORK = "heartwood.match";

/**
 * Whether a user's pattern matches one of the lines, or undefined if it takes too long to say. Some
 * patterns backtrack for years, in which the supervisor would do nothing else.
 */
export function matchesAny(pattern: RegExp, lines: readonly string[]): boolean | undefined {
  if (lines.length === 0) return false;
  const script = new Script(`globalThis[Symbol.for("${WORK}")]()`);
  const began = process.cpuUsage();
  Reflect.set(globalThis, Symbol.for(WORK), () => lines.some((line) => pattern.test(line)));
  try {
    // The script's timeout counts elapsed time, not CPU time. So if a busy machine held it up, we try again.
    while (process.cpuUsage(began).user < ALLOWED_CPU_MICROSECONDS) {
      try {
        return script.runInThisContext({ timeout: TRY_MS }) as boolean;
      } catch (error) {
        if (codeOf(error) !== "ERR_SCRIPT_EXECUTION_TIMEOUT") throw error;
      }
    }
    return undefined;
  } finally {
    Reflect.deleteProperty(globalThis, Symbol.for(WORK));
  }
}
