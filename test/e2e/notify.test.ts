import { chmodSync, existsSync, rmSync } from "node:fs";
import { dirname } from "node:path";
import { expect, test } from "vitest";
import { IDLE, untilFile } from "../support/children.ts";
import { isAlive, kill } from "../support/processes.ts";
import { needProgram, needRoot } from "../support/programs.ts";
import { Project } from "../support/project.ts";
import { until } from "../support/until.ts";

const notifying = (command, keys = {}) => ({ command, ready: "notify", ...keys });
const AS_NOBODY = "setpriv --reuid 65534 --regid 65534 --clear-groups";

test("real programs say that they are ready, alive, busy and stopping", async (context) => {
  needRoot(context);
  for (const name of ["systemd-notify", "redis-server", "gunicorn", "setpriv"]) needProgram(context, name);
  const once = { restart: "temporary" };
  const project = await Project.create(
    ({ port }) => ({
      env: { API_KEY: "a-very-secret-value" },
      children: {
        redis: notifying(`redis-server --port ${port + 20} --bind 127.0.0.1 --save '' --supervised systemd`),
        api: notifying(`gunicorn --bind 127.0.0.1:${port + 21} app:app`),
        other: notifying(`systemd-notify --ready; ${IDLE}`, { user: "nobody" }),
        // It starts as root, and is another user when it sends.
        dropped: notifying(`echo $NOTIFY_SOCKET > socket; ${AS_NOBODY} systemd-notify --ready; ${IDLE}`),
        talker: notifying(
          `echo $NOTIFY_SOCKET > private; systemd-notify --ready --pid=1 --status="$(printf '\\033[2J') $API_KEY"; ${untilFile("trigger")}; systemd-notify WATCHDOG=trigger; ${IDLE}`,
          once,
        ),
        forking: notifying("sleep 1000 & echo $! > forked; systemd-notify --no-block --ready --pid=$!"),
        watched: notifying(
          `echo $WATCHDOG_USEC $((WATCHDOG_PID - $$)) > watchdog; systemd-notify --ready; until [ -e hang ]; do systemd-notify WATCHDOG=1; sleep 0.2; done; systemd-notify WATCHDOG_USEC=300000; ${IDLE}`,
          { ...once, heartbeat: { timeout: "1m" } },
        ),
        lingering: notifying(
          `systemd-notify --ready; ${untilFile("leave")}; systemd-notify STOPPING=1 EXTEND_TIMEOUT_USEC=600000000; sleep 0.3; touch late; ${untilFile("left")}`,
          { restart: "transient", stop: { timeout: "100ms" } },
        ),
      },
    }),
    { "app.py": "def app(environ, start):\n    start('200 OK', [])\n    return []\n" },
  );
  chmodSync(project.folder, 0o755);
  await project.ok("up", "-d", "--port", String(project.port));
  const children = await project.children();
  await project.untilChild("redis", "has a status", ({ statusText }) => /Ready to accept/.test(statusText));
  expect(children.api.statusText).toBe("Gunicorn arbiter booted");
  expect(children.forking).toMatchObject({ state: "running", pid: Number(project.read("forked")) });
  expect(project.read("watchdog")).toBe("60000000 0\n");
  expect(await project.ok("status")).toContain('"\\x1b[2J ${API_KEY}"');

  const env = { ...project.env, NOTIFY_SOCKET: project.read("private").trim() };
  await project.spawnProgram("sh", ["-c", `${AS_NOBODY} systemd-notify --status=stranger`], { env }).done;
  expect(await project.ok("why", "talker")).toContain("It says: \\x1b[2J");
  const told = (await project.events()).map(({ message }) => message).join("\n");
  expect(told).toContain("sent MAINPID=1, which is not in its family");
  expect(told).toMatch(/message from pid \d+, which is not in its family/);

  await until("a heartbeat has been counted", async () =>
    /heartbeats_total{via="notify"} [1-9]/.test(await project.metrics("heartbeat-collector")),
  );
  for (const name of ["trigger", "hang", "leave"]) project.write(name, "");
  expect((await project.untilState("talker", "exited")).detail).toContain("WATCHDOG=trigger");
  expect((await project.untilState("watched", "exited")).detail).toBe("sent no heartbeat for 300ms");
  await until("it has outlasted its stop timeout", () => existsSync(project.path("late")));
  expect(await project.child("lingering")).toMatchObject({ state: "stopping", detail: "of its own accord" });
  project.write("left", "");
  expect((await project.untilState("lingering", "exited")).detail).toBe("exited with code 0");
  await project.untilReplaced(await project.kill("forking"));

  await project.ok("down");
  expect(existsSync(dirname(project.read("socket")))).toBe(false);
});

test("what is sent while there is no supervisor is not lost, and a socket that is gone is made again", async (context) => {
  needProgram(context, "systemd-notify");
  const count = `i=0; while [ $i -lt 30 ]; do i=$((i+1)); systemd-notify --no-block --status=$i; done`;
  const project = await Project.create({
    // No socket could have a path as long as this.
    state_dir: `${"long/".repeat(25)}state`,
    children: {
      chatty: notifying(
        `echo $NOTIFY_SOCKET > socket; systemd-notify --ready; ${untilFile("go")}; ${count}; ${IDLE}`,
      ),
      forking: notifying(
        `${untilFile("go")}; sleep 1000 & echo $! > forked; systemd-notify --no-block --ready --pid=$!`,
      ),
    },
  });
  project.stateDir = project.path(`${"long/".repeat(25)}state`);
  await project.ok("up", "-d", "--no-wait", "--port", String(project.port));
  const chatty = await project.untilState("chatty", "running");
  const parent = await project.untilChild("forking", "has a process", ({ pid }) => pid > 0);
  expect(parent.detail).toBe("it has yet to send READY=1");

  const first = await project.supervisor.getInstance({});
  kill(first.pid, "SIGSTOP");
  project.write("go", "");
  await until("the parent has ended", () => !isAlive(parent.pid));
  kill(first.pid);
  expect(await project.untilState("forking", "running")).toMatchObject({
    run: parent.run,
    pid: Number(project.read("forked")),
  });
  await project.untilChild("chatty", "has its last status", ({ statusText }) => statusText === "30");

  const socket = project.read("socket").trim();
  const say = async (status) => {
    await until("the socket is there", () => existsSync(socket));
    const env = { ...project.env, NOTIFY_SOCKET: socket };
    expect((await project.spawnProgram("systemd-notify", [`--status=${status}`], { env }).done).code).toBe(0);
    expect(await project.child("chatty")).toMatchObject({ pid: chatty.pid, statusText: status });
  };
  rmSync(dirname(socket), { recursive: true });
  await say("after a removal");

  const { pid, launcherPid } = await project.supervisor.getInstance({});
  for (const signal of ["SIGSTOP", "SIGKILL"]) for (const each of [launcherPid, pid]) kill(each, signal);
  await until("they are gone", () => ![pid, launcherPid].some(isAlive));
  await project.up();
  expect((await project.child("chatty")).statusText).toBe("after a removal");
  await say("after a new launcher");
});
