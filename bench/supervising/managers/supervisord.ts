import type { Sandbox } from "../../sandbox.ts";
import { type Manager, namesOf } from "../manager.ts";

const CONFIG = "supervisord.conf";

const start = (sandbox: Sandbox): Promise<string> => sandbox.run("supervisord", ["-c", CONFIG]);
const control = (sandbox: Sandbox, ...args: string[]): Promise<string> =>
  sandbox.run("supervisorctl", ["-c", CONFIG, ...args]);

export const supervisord: Manager = {
  name: "supervisord",
  prepare(sandbox, { count, command }) {
    const programs = namesOf(count).map(
      (name) => `[program:${name}]
command=${command.join(" ")}
autorestart=true
startsecs=0
stopasgroup=true
redirect_stderr=true
stdout_logfile=%(here)s/${name}.log
stdout_logfile_maxbytes=0
`,
    );
    const main = `[supervisord]
logfile=%(here)s/supervisord.log
pidfile=%(here)s/supervisord.pid
minfds=${1024 + 5 * count}
[unix_http_server]
file=%(here)s/control.sock
[rpcinterface:supervisor]
supervisor.rpcinterface_factory=supervisor.rpcinterface:make_main_rpcinterface
[supervisorctl]
serverurl=unix://%(here)s/control.sock
`;
    sandbox.write(CONFIG, [main, ...programs].join(""));
  },
  start,
  status: (sandbox) => control(sandbox, "status"),
  stop: (sandbox, what) =>
    what === "all" ? control(sandbox, "shutdown") : control(sandbox, "stop", "child1"),
  revive: start,
  logFile: (sandbox) => sandbox.path("child1.log"),
};
