import { join } from "node:path";
import { stringify } from "yaml";
import { ROOT, type Sandbox } from "../../sandbox.ts";
import { type Manager, namesOf } from "../manager.ts";

export function command(sandbox: Sandbox, ...args: string[]): Promise<string> {
  return sandbox.run(sandbox.node, [join(ROOT, "dist", "cli.js"), ...args]);
}

export const heartwood: Manager = {
  name: "Heartwood",
  prepare(sandbox, work) {
    const children = Object.fromEntries(namesOf(work.count).map((name) => [name, { command: work.command }]));
    const config = { restart: { max_backoff: 0 }, logs: { max_size: "1G" }, children };
    sandbox.write("heartwood.yaml", stringify(config, { aliasDuplicateObjects: false }));
  },
  start: (sandbox) => command(sandbox, "up", "-d", "--no-wait"),
  status: (sandbox) => command(sandbox, "status"),
  stop: (sandbox, what) => (what === "all" ? command(sandbox, "down") : command(sandbox, "stop", "child1")),
  logFile: (sandbox) => sandbox.path(".heartwood", "logs", "child1.log"),
};
