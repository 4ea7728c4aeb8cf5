import { spawnSync } from "node:child_process";

const PATIENCE_MS = 5000;

/**
 * The parts of this Node.js's version, or none if it does not run. The call is synchronous, so the Linux host, which
 * reaps every child, cannot reap this one first.
 */
export function versionOfNode(node: string): number[] {
  const { stdout } = spawnSync(node, ["--version"], { encoding: "utf8", timeout: PATIENCE_MS });
  return (stdout?.match(/\d+/g) ?? []).map(Number);
}
