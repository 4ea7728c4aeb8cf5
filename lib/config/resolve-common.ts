import type { InvalidKeys } from "./invalid-keys.ts";
import { fieldsOf, type Input } from "./key.ts";
import type { ProgramInput } from "./keys/child.ts";
import { type executionKeys, restartKeys, rotationKeys, stopKeys } from "./keys/common.ts";
import { type ConfigInput, shutdownKeys, topKeys } from "./keys/top.ts";
import type {
  Diagnostic,
  EnvLayer,
  ExecutionContext,
  LogsConfig,
  RestartConfig,
  StopConfig,
} from "./types.ts";

/** What resolving one entry needs: the file's top level, and a way to report an error in that entry. */
export interface Scope {
  readonly top: ConfigInput;
  /** The keys that were dropped because they could not be parsed, by their paths from the top. */
  readonly invalid: InvalidKeys;
  /** As `suggestion`. Each is a search, so only a file's first errors get one. */
  readonly suggest: (word: string, known: () => Iterable<string>) => string;
  /** `absent` are the keys whose absence makes it an error. If one was written but is invalid, nothing is reported. */
  readonly report: (at: Place, message: string, ...absent: Place[]) => void;
}

/** One key of the entry, or the keys that lead to a value inside it. */
type Place = string | Diagnostic["at"];

export function within(scope: Scope, ...keys: Diagnostic["at"]): Scope {
  const outer = (inner: Place): Diagnostic["at"] => [keys, inner].flat();
  return {
    ...scope,
    report: (at, message, ...absent) => scope.report(outer(at), message, ...absent.map(outer)),
  };
}

/** Returns what reports each of some keys that the entry has set to anything but `false`. */
export function refuserOf<Entry extends object>(scope: Scope, input: Entry) {
  return (keys: readonly (keyof Entry & string)[], message: string, ...absent: Place[]): void => {
    for (const key of keys) if ((input[key] ?? false) !== false) scope.report(key, message, ...absent);
  };
}

export function resolveRestart(top: ConfigInput, own: Input<typeof restartKeys> = {}): RestartConfig {
  // A child that asks for a backoff of its own does not inherit the file's fixed delay.
  const ownBackoff = own.backoff_base !== undefined || own.max_backoff !== undefined;
  return fieldsOf(restartKeys, { ...top.restart, ...(ownBackoff && { delay: undefined }), ...own });
}

export function withoutEmptyEnv<T extends { readonly env?: object }>(input: T): T {
  return input.env && Object.keys(input.env).length === 0 ? { ...input, env: undefined } : input;
}

export function resolveEnvironment(
  top: ConfigInput,
  own: Input<typeof executionKeys> = {},
): Pick<ExecutionContext, "env" | "loginEnv"> {
  // Counting the top level's variables for each child would be slow. It has `env` only if that holds any.
  const env = [top, withoutEmptyEnv(own)].flatMap(({ env_file = [], env }): EnvLayer[] => [
    ...env_file.map((file) => ({ file })),
    ...(env ? [{ values: env }] : []),
  ]);
  return { env, loginEnv: top.login_env ?? topKeys.login_env.defaultValue };
}

export function resolveLogs(top: ConfigInput, own: ProgramInput["logs"] = {}): LogsConfig {
  return { ...fieldsOf(rotationKeys, { ...top.logs, ...own }), file: own.file ?? null };
}

export function resolveStop(top: ConfigInput, own: ProgramInput["stop"] = {}): StopConfig {
  const timeoutMs = own.timeout ?? top.shutdown?.sigkill_timeout ?? shutdownKeys.sigkill_timeout.defaultValue;
  return { ...fieldsOf(stopKeys, own), timeoutMs };
}
