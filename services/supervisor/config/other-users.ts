import { chmodSync, statSync } from "node:fs";
import type { Config } from "../../../lib/config/types.ts";
import { programsOf } from "../../../lib/config/types.ts";

/** A child that runs as another user must pass through the state folder to the router's socket. It can read nothing there. */
export function openFolderToUsers({ root, pools, jobs }: Config, stateDir: string): void {
  if ([...programsOf(root), ...pools, ...jobs].some(({ user }) => user !== null) && process.geteuid?.() === 0)
    chmodSync(stateDir, statSync(stateDir).mode | 0o011);
}
