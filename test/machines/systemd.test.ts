// The unit that `startup` prints, under a real systemd. One guest serves it all, since each start in it is slow.
import { expect, test } from "vitest";
import { systemdUnit } from "../../cli/commands/startup/systemd.ts";
import { bootGuest } from "../support/guest.ts";
import { needProgram } from "../support/programs.ts";
import { CLI } from "../support/project.ts";

test("under its unit no child minds the death of one of our processes, and the unit ends as Heartwood does", {
  timeout: 1_200_000,
}, async (context) => {
  for (const program of ["systemctl", "curl"]) needProgram(context, program);
  const { sh, write } = await bootGuest(context, { systemd: true });
  const waitInside = (condition) =>
    sh(
      `for try in $(seq 400); do ${condition} && exit; sleep 0.5; done; systemctl status app; tail /mnt/.heartwood/launcher.log; exit 1`,
    );
  const show = (property) => `systemctl show --value --property=${property} app`;
  // Each start of Node.js takes many seconds here, so the API is called through the gateway.
  const call = (method, body = "{}") =>
    `curl -sf -H "authorization: Bearer $(cat /mnt/.heartwood/token)" -H content-type:application/json -d '${body}' http://127.0.0.1:7700/heartwood.supervisor.v1.SupervisorService/${method}`;
  const noting = (name) =>
    `echo $$ >${name}.pid; echo start ${name} >>notes; trap 'echo stop ${name} >>notes; exit' TERM; sleep 9999 & wait`;
  const config = {
    login_env: "none",
    supervision: { root_supervisor: { max_restarts: 0, on_exhausted: "exit" } },
    children: {
      a: { command: noting("a"), limits: { max_memory_mb: 64 } },
      held: { command: noting("held") },
    },
  };
  const paths = {
    node: process.execPath,
    cli: CLI,
    configFile: "/mnt/heartwood.yaml",
    stateDir: "/mnt/.heartwood",
  };
  const unit = systemdUnit({
    ...paths,
    name: "app",
    scope: "system",
    user: "root",
    shutdownTimeoutMs: 60_000,
  });
  await write("/mnt/heartwood.yaml", JSON.stringify(config));
  await write("/etc/systemd/system/app.service", unit.text);
  const untilNotes = (count) => waitInside(`[ "$(wc -l </mnt/notes)" -ge ${count} ]`);
  const takeNotes = async () =>
    (await sh("cat /mnt/notes; : >/mnt/notes")).split("\n").filter(Boolean).sort();

  await sh(": >/mnt/notes; systemctl daemon-reload; systemctl start app");
  await untilNotes(2);
  expect(await takeNotes()).toEqual(["start a", "start held"]);
  expect(await sh("cat /sys/fs/cgroup$(cut -d: -f3 /proc/$(cat /mnt/a.pid)/cgroup)/memory.max")).toBe(
    String(64 * 1024 ** 2),
  );

  for (const field of ["launcherPid", "pid"]) {
    const pid = JSON.parse(await sh(call("GetInstance")))[field];
    await sh(`kill -KILL ${pid}`);
    await waitInside(`${call("GetInstance")} | grep '"${field}":' | grep -qv '"${field}":${pid}[,}]'`);
  }
  // Longer than the watchdog's limit, so the replacements must be feeding it.
  await sh("sleep 70; systemctl reload app");
  expect([await sh(show("ActiveState")), await sh(show("NRestarts")), await takeNotes()]).toEqual([
    "active",
    "0",
    [],
  ]);

  await sh(`${call("StopChild", '{"path": "held"}')}; systemctl stop app`);
  expect([await sh(show("Result")), await takeNotes()]).toEqual(["success", ["stop a", "stop held"]]);
  await sh("systemctl start app");
  await untilNotes(1);

  // The root gives up, Heartwood fails, and systemd starts it again. The child starts beside the services, and a failure
  // that the restart-manager does not answer in time would cost no budget.
  await waitInside(`${call("ListProblems")} >/mnt/problems && ! grep -q PROBLEM_KIND /mnt/problems`);
  await sh("kill -KILL $(cat /mnt/a.pid)");
  await untilNotes(2);
  const why = await sh(`${call("ExplainChild", '{"path": "a"}')}; true`);
  expect([await sh(show("NRestarts")), await takeNotes()], why).toEqual(["1", ["start a", "start a"]]);

  await sh(call("Shutdown"));
  await waitInside(`[ "$(${show("ActiveState")})" = inactive ]`);
  expect([await sh(show("Result")), await takeNotes()]).toEqual(["success", ["stop a"]]);
});
