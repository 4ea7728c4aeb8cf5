import type { ConfigFiles } from "../../../lib/instance/state-folder.ts";

/** What is to be started, in terms that any init system can be told. */
export interface StartupPlan extends ConfigFiles {
  /** Of the unit or task. */
  readonly name: string;
  /** At boot, or when its user logs in. */
  readonly scope: "system" | "user";
  /** Whom it runs as. */
  readonly user: string;
  readonly node: string;
  readonly cli: string;
  readonly stateDir: string;
  readonly port: number | undefined;
  readonly shutdownTimeoutMs: number;
}

/** For the last resort that follows shutdown.timeout, so that Heartwood's own kill comes before the init system's. */
const STOP_MARGIN_SECONDS = 15;

export function stopSecondsOf({ shutdownTimeoutMs }: StartupPlan): number {
  return Math.ceil(shutdownTimeoutMs / 1000) + STOP_MARGIN_SECONDS;
}

export interface Definition {
  readonly text: string;
  /** How to install it. */
  readonly steps: readonly string[];
  /** Follows "Set them". */
  readonly whereToSet: string;
}

export function fileArguments({ configFile, overlays = [] }: ConfigFiles): string[] {
  return [configFile, ...overlays].flatMap((file) => ["--file", file]);
}

/** The arguments of Node.js for a command about this instance. */
export function argumentsFor(plan: StartupPlan, verb: "up" | "reload" | "down"): string[] {
  const { cli, stateDir, port } = plan;
  const base = verb === "up" && port !== undefined ? ["--port", String(port)] : [];
  return [cli, verb, ...fileArguments(plan), "--state-dir", stateDir, ...base];
}
