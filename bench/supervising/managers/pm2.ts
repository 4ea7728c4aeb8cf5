import { join } from "node:path";
import { ROOT, type Sandbox } from "../../sandbox.ts";
import { type Manager, namesOf } from "../manager.ts";

export function command(sandbox: Sandbox, ...args: string[]): Promise<string> {
  // Without the last two, PM2 calls home.
  const env = { PM2_HOME: sandbox.path("pm2"), PM2_DISABLE_VERSION_CHECK: "1", PM2_DISCRETE_MODE: "1" };
  return sandbox.run(sandbox.node, [join(ROOT, "node_modules", "pm2", "bin", "pm2"), ...args], env);
}

const start = (sandbox: Sandbox): Promise<string> => command(sandbox, "start", "apps.json");

export const pm2: Manager = {
  name: "PM2",
  prepare(sandbox, { count, command: [script, ...args] }) {
    const apps = namesOf(count).map((name) => ({
      name,
      script,
      args,
      interpreter: "none",
      time: true,
      vizion: false,
      merge_logs: true,
      out_file: sandbox.path(`${name}.log`),
    }));
    sandbox.write("apps.json", JSON.stringify({ apps }));
  },
  start,
  status: (sandbox) => command(sandbox, "status"),
  stop: (sandbox, what) => (what === "all" ? command(sandbox, "kill") : command(sandbox, "stop", "child1")),
  revive: start,
  logFile: (sandbox) => sandbox.path("child1.log"),
};
