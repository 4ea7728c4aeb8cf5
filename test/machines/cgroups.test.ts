// Limits with a delegated cgroup, on a real kernel. One guest serves it all, since each start in it is slow.
import { dirname } from "node:path";
import { expect, test } from "vitest";
import { sleeper } from "../support/children.ts";
import { bootGuest, GUEST_PATIENCE_MS } from "../support/guest.ts";
import { expectHogsHeld, HOG_FILES, HOGS, hog, MB, pythonFolder } from "../support/hogs.ts";
import { needProgram } from "../support/programs.ts";
import { CLI } from "../support/project.ts";
import { until } from "../support/until.ts";

const TOP = "/sys/fs/cgroup";
const UNIT = `${TOP}/unit`;
const PORT = 7700;

test("in a delegated cgroup the kernel holds each hog, and in any other Heartwood leaves cgroups alone", {
  timeout: 1_200_000,
}, async (context) => {
  const [curl, setpriv] = ["curl", "setpriv", "unshare"].map((name) => needProgram(context, name));
  const path = `${pythonFolder(context)}:${dirname(process.execPath)}:$PATH`;
  const { sh, write } = await bootGuest(context);
  const wait = (what, check) => until(what, check, GUEST_PATIENCE_MS);
  // Asking from outside, over and over, would take half of the guest's one core.
  const waitInside = (condition) =>
    sh(`for try in $(seq 400); do ${condition} && exit; sleep 0.3; done; exit 1`);
  const untilGone = (cgroup) => waitInside(`[ ! -d ${cgroup} ]`);
  const untilEmpty = (cgroup) => waitInside(`grep -q 'populated 0' ${cgroup}/cgroup.events`);
  const inside = (cgroup, command) =>
    sh(`cd /mnt; echo $$ > ${cgroup}/cgroup.procs; export PATH=${path} HOME=/mnt; ${command}`);
  const doctorIn = (cgroup) => inside(cgroup, `exec node ${CLI} doctor`);
  // Each start of Node.js takes many seconds here, so the API is called through the gateway.
  const post = async (method, type, body) => {
    const headers = `--header "authorization: Bearer $(cat .heartwood/token)" --header "content-type: ${type}"`;
    const url = `http://127.0.0.1:${PORT}/heartwood.supervisor.v1.SupervisorService/${method}`;
    const send = `${curl} -sSf -o answer ${headers} --data-binary @- ${url}`;
    const script = `cd /mnt; echo ${body.toString("base64")} | base64 -d | ${send} && base64 answer`;
    return Buffer.from(await sh(script), "base64");
  };
  const call = async (method) => JSON.parse(await post(method, "application/json", Buffer.from("{}")));
  const children = async () => (await call("ListChildren")).children;
  /** In a stream, each message follows a byte of flags and four of length. */
  const events = async () => {
    const request = Buffer.from('\0\0\0\0\x11{"noFollow":true}');
    const found = [];
    for (let rest = await post("WatchEvents", "application/connect+json", request); rest.length > 0; ) {
      const end = 5 + rest.readUInt32BE(1);
      found.push(...(JSON.parse(rest.subarray(5, end)).events ?? []));
      rest = rest.subarray(end);
    }
    return found;
  };
  const configure = (config) =>
    write("/mnt/heartwood.yaml", JSON.stringify({ login_env: "none", ...config }));
  const untilBreach = (name) =>
    wait(`${name} has breached a limit`, async () =>
      (await events()).find((event) => event.breach && event.path === name),
    );

  // Root may write to any cgroup, and that makes none of them its own.
  await sh(`echo +memory +cpu +pids > ${TOP}/cgroup.subtree_control; mkdir ${UNIT}`);
  expect(await doctorIn(UNIT)).toContain("has not been delegated");
  // As systemd marks it for Delegate=yes.
  await inside(TOP, `python3 -IS -c 'import os; os.setxattr("${UNIT}", "user.delegate", b"1")'`);
  const stranger = await inside(UNIT, "sleep 1000 & echo $!");
  expect(await doctorIn(UNIT)).toContain("is shared with other programs");
  await sh(`kill ${stranger}`);
  const container = `exec unshare --cgroup --mount sh -c 'umount ${TOP}; mount -t cgroup2 none ${TOP}; exec node ${CLI} doctor'`;
  expect(await inside(UNIT, container)).toContain("has not been delegated");
  expect(await sh(`find ${UNIT} -type d`)).toBe(UNIT);

  const gated = (file, command, keys) => ({
    command: `until [ -e ${file} ]; do sleep 1; done; ${command}`,
    restart: "temporary",
    ...keys,
  });
  const config = {
    children: {
      ...HOGS,
      plain: sleeper(),
      low: sleeper({ priority: "idle" }),
      adopted: gated("grow", hog("memory", 300), { limits: { max_memory_mb: 48 } }),
      large: gated("swell", hog("memory", 600)),
    },
  };
  await write("/mnt/hog.py", HOG_FILES["hog.py"]);
  await configure(config);
  // As for a plain user, the modes of the cgroups' files count. An `up` that waited would report the hogs' ends.
  await inside(
    UNIT,
    `exec ${setpriv} --bounding-set -dac_override,-dac_read_search node ${CLI} up -d --no-wait --port ${PORT}`,
  );
  const lines = async (file) =>
    (await sh(`cat /mnt/${file} 2>/dev/null || true`)).split("\n").filter(Boolean);
  await waitInside("[ -s /mnt/cpu.notes ]");
  const breaches = await expectHogsHeld({ children, events, lines }, GUEST_PATIENCE_MS);
  const pids = Object.fromEntries((await children()).map((each) => [each.path, each.pid]));
  const cgroupOf = async (name) => TOP + (await sh(`cut -d: -f3 /proc/${pids[name]}/cgroup`));
  const setting = async (name, file) => sh(`cat ${await cgroupOf(name)}/${file}`);
  expect(breaches.memory.message).toBe(
    "was killed by the system, out of memory at its limit of 64 MB: it used 64 MB of memory",
  );
  expect(await lines("memory.notes")).toEqual([]);
  expect(await setting("cpu", "cpu.max")).toBe("10000 100000");
  expect(await setting("cpu", "cpu.stat")).toMatch(/^nr_throttled [1-9]/m);
  expect(await setting("forks", "pids.max")).toBe("1536");
  expect(await setting("low", "cpu.weight.nice")).toBe("19");
  expect(await cgroupOf("plain")).toBe(await cgroupOf("system/supervisor"));
  expect((await sh(`find ${UNIT} -name '*.run-*'`)).split("\n")).toHaveLength(Object.keys(HOGS).length + 2);
  const { limits } = await call("Diagnose");
  expect(limits.slice(0, 2).map(({ means }) => means)).toEqual(["MEANS_SYSTEM", "MEANS_SYSTEM"]);

  // The kernel goes on while there is no supervisor, and the next one finds out what it did.
  const { pid, launcherPid } = await call("GetInstance");
  const adopted = await cgroupOf("adopted");
  await sh(`kill -STOP ${launcherPid}; kill -KILL ${pid}; touch /mnt/grow`);
  await untilEmpty(adopted);
  await sh(`kill -CONT ${launcherPid}`);
  await untilGone(adopted);
  expect((await untilBreach("adopted")).message).toMatch(/^was killed by the system, out of memory .* 48 MB/);

  await configure({
    children: { ...config.children, cpu: { ...HOGS.cpu, limits: { max_cpu_percent: 5 } } },
    isolation: { job_objects: { max_memory_gb: 0.25 } },
  });
  await call("Reload");
  expect(await setting("cpu", "cpu.max")).toBe("5000 100000");
  expect(await setting("plain", "../memory.max")).toBe(String(256 * MB));
  expect(await setting("sibling", "memory.max")).toBe(String(64 * MB));
  expect(await setting("system/gateway", "../memory.max")).toBe("max");
  const large = await cgroupOf("large");
  await sh("touch /mnt/swell");
  await untilGone(large);
  expect((await untilBreach("large")).breach).toMatchObject({ overall: true, limit: 256 * MB });
  expect((await children()).find((each) => each.path === "sibling").pid).toBe(pids.sibling);
  expect((await events()).filter(({ message }) => message.includes("was refused"))).toEqual([]);

  await call("Shutdown");
  await untilEmpty(UNIT);
  expect(await sh(`find ${UNIT} -type d; cat ${UNIT}/cgroup.subtree_control`)).toBe(UNIT);
});
