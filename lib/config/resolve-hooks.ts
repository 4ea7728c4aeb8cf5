import type { ProgramInput } from "./keys/child.ts";
import type { Scope } from "./resolve-common.ts";
import { HOOK_NAMES, type HookName, type ProgramConfig } from "./types.ts";

/** `before_start` gets longer, since it often builds, downloads or migrates something. */
const TIMEOUTS_MS: Readonly<Record<HookName, number>> = {
  check: 60_000,
  before_start: 300_000,
  after_stop: 60_000,
};

export function resolveHooks(scope: Scope, { hooks = {} }: ProgramInput): Pick<ProgramConfig, "hooks"> {
  const entries = HOOK_NAMES.flatMap((name) => {
    if (!hooks[name]) return [];
    const { command, timeout = TIMEOUTS_MS[name] } = hooks[name];
    if (command === undefined) scope.report(["hooks", name], "needs `command`", ["hooks", name, "command"]);
    return [[name, { command: command ?? "", timeoutMs: timeout }] as const];
  });
  return entries.length > 0 ? { hooks: Object.fromEntries(entries) } : {};
}
