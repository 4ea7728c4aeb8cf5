import { readdirSync } from "node:fs";
import { join } from "node:path";
import { expect, test, vi } from "vitest";
import { POOL_TYPES, poolOf } from "../support/pools.ts";
import { ROOT } from "../support/project.ts";
import { until } from "../support/until.ts";
import { UNDER_WINE, windowsPath, windowsProjects, windowsPython } from "../support/windows.ts";

vi.setConfig({ testTimeout: 400_000 });
const create = windowsProjects();

const FILES = {
  // Notes its start and each Ctrl-C, and takes a moment over stopping.
  "tracked.js": `
    const note = (word) => require("fs").appendFileSync("order", word + " " + (process.argv[2] ?? process.env.HEARTWOOD_PATH) + "\\n");
    process.on("SIGINT", () => { note("stop"); setTimeout(() => process.exit(0), Number(process.argv[3] ?? 0)); });
    note("start");
    console.log("up");
    setInterval(() => {}, 1000);`,
  "args.js": "console.log(JSON.stringify(process.argv.slice(2)));",
  // Leaves a daemon and prints its pid. A bare one has lost its environment as well as its parent.
  "daemonise.cjs": `
        const options = { detached: true, stdio: "ignore", env: process.argv[2] === "bare" ? {} : process.env };
        const daemon = require("child_process").spawn("ping", ["-n", "600", "127.0.0.1"], options);
        daemon.unref();
        console.log(daemon.pid);`,
  // Prints up to the number in its file, or exits with that number if it is negative.
  "obedient.js": `
        const fs = require("fs");
        const [name, forever] = [process.env.HEARTWOOD_PATH, "setInterval(() => {}, 1000)"];
        const options = { detached: true, stdio: "ignore" };
        const daemon = process.env.DAEMON && require("child_process").spawn(process.execPath, ["-e", forever], options);
        if (daemon) fs.writeFileSync("daemon", String(daemon.pid));
        if (name === "talker") process.stdin.resume().on("end", () => console.log("no more input"));
        process.on("SIGINT", () => { console.log("polite"); process.exit(0); });
        console.log("up");
        let printed = 0;
        setInterval(() => {
          const order = fs.existsSync(name) ? Number(fs.readFileSync(name, "utf8")) : 0;
          while (printed < order) console.log(++printed);
          if (order < 0) { fs.rmSync(name); console.log("last words"); process.exit(-order); }
        }, 50);`,
  // Wine 8 gives a process on a pseudo console no standard handles, so this opens its console by name.
  "asker.cjs": String.raw`
        const open = (name) => require("fs").openSync("\\\\.\\" + name, "r+");
        const { ReadStream, WriteStream } = require("tty");
        const out = new WriteStream(open("CONOUT$"));
        new ReadStream(open("CONIN$")).on("data", (name) =>
          out.write(String(name).trim() + " has " + out.columns + " by " + out.rows + "\n"));
        process.on("SIGINT", () => out.write("last words\n", () => process.exit()));
        out.write("name? ");`,
};
const tracked = (keys = {}) => ({ command: ["node", "tracked.js"], ready: { log: "^up" }, ...keys });
const obedient = (keys) => ({ command: ["node", "obedient.js"], ready: { log: "^up" }, ...keys });
const asker = { command: ["node", "asker.cjs"], tty: { columns: 70, rows: 20 }, ready: { log: "^name\\?" } };
const once = (command, keys = {}) => ({ command, restart: "temporary", ...keys });

function takeOrder(project) {
  const lines = project.lines("order");
  project.write("order", "");
  return lines;
}

const untilLogged = (project, path, text) =>
  until(`${path} has logged ${text}`, () => project.log(path).includes(text) && project.log(path));

const notices = async (project) =>
  (await project.events()).map(({ path, message }) => `${path} ${message}`).join("\n");

const untilNewLauncher = (project, old) =>
  until("the launcher is replaced", async () => {
    const { launcherPid } = await project.supervisor.getInstance({});
    return launcherPid !== old && launcherPid;
  });

/** Types a name at the child `asker`, and returns its screen once that shows the reply. */
async function answerAsker(project, name) {
  await project.supervisor.sendKeys({ path: "asker", text: name, keys: ["Enter"] });
  return until("the pseudo console shows the answer", async () => {
    const { lines } = await project.supervisor.getScreen({ path: "asker" });
    return lines.includes(`${name} has 70 by 20`) && lines;
  });
}

/** Kills the launcher and the supervisor. Each would replace the other, so the launcher is frozen first. */
async function killBoth(project, afterwards = "") {
  const { pid, launcherPid } = await project.supervisor.getInstance({});
  await project.evaluate(`
    const launcher = call("kernel32", "intptr_t OpenProcess(uint32_t, int, uint32_t)", 0x100800, 0, ${launcherPid});
    const supervisor = call("kernel32", "intptr_t OpenProcess(uint32_t, int, uint32_t)", 0x100000, 0, ${pid});
    if (call("ntdll", "int NtSuspendProcess(intptr_t)", launcher) !== 0) throw new Error("It was not frozen");
    process.kill(${pid}, "SIGKILL");
    process.kill(${launcherPid}, "SIGKILL");
    for (const each of [supervisor, launcher]) call("kernel32", "uint32_t WaitForSingleObject(intptr_t, int)", each, -1);
    ${afterwards}`);
}

/** Runs a command line on a hidden console of its own, with its output in the file "console". */
function onConsole(project, line, cwd) {
  const done = project.evaluate(`
    const fs = require("fs");
    call("kernel32", "int SetConsoleCtrlHandler(void *, int)", null, 0);
    const child = require("child_process").spawn(${JSON.stringify(line)}, { shell: true, windowsHide: true, cwd: ${JSON.stringify(windowsPath(cwd))} });
    child.stdin.end();
    for (const stream of [child.stdout, child.stderr]) stream.on("data", (bytes) => fs.appendFileSync("console", bytes));
    const keyboard = setInterval(() => {
      if (!fs.existsSync("ctrl-c")) return;
      clearInterval(keyboard);
      call("kernel32", "int FreeConsole()");
      call("kernel32", "int AttachConsole(uint32_t)", child.pid);
      call("kernel32", "int SetConsoleCtrlHandler(void *, int)", null, 1);
      call("kernel32", "int GenerateConsoleCtrlEvent(uint32_t, uint32_t)", 0, 0);
      call("kernel32", "int FreeConsole()");
    }, 50).unref();
    await require("events").once(child, "close");`);
  return { done, pressCtrlC: () => project.write("ctrl-c", "") };
}

test("npm start runs the quickstart with no POSIX shell, what it suggests works, and Ctrl-C stops it", async (context) => {
  const project = await create(context);
  Object.assign(project.env, {
    HEARTWOOD_STATE_DIR: windowsPath(project.stateDir),
    QUICKSTART_PORT: String(project.port + 20),
    npm_config_update_notifier: "false",
  });
  const terminal = onConsole(project, `npm start -- --port ${project.port}`, ROOT);
  const shown = () => project.read("console");
  const untilShown = (pattern) =>
    until(`it shows ${pattern}`, () => expect(shown()).toMatch(pattern) ?? true, 120_000);
  await untilShown(/Heartwood is up/);
  await untilShown(/[\da-f]{12} {2}tasks\.js/);
  expect(await (await fetch(`http://127.0.0.1:${project.port + 20}/`)).text()).toContain("Hello");

  const [status, killWeb, why, submit] = [...shown().matchAll(/\| {3}npx heartwood (.*)/g)].map(
    (match) => match[1],
  );
  const cli = `node "${windowsPath(join(ROOT, "dist", "cli.js"))}"`;
  const follow = (line) =>
    project.evaluate(
      `return String(require("child_process").execSync(${JSON.stringify(`${cli} ${line}`)}));`,
    );
  expect(await follow(status)).toMatch(/app\/worker +running .* [1-9]\d* MB/);
  const worker = await project.child("app/worker");
  await follow(killWeb);
  await project.untilReplaced(worker);
  expect(await follow(why)).toContain("its sibling app/web was killed by SIGKILL");
  expect(JSON.parse(await follow(submit))).toMatchObject({ file: "tasks.js", sha256: expect.any(String) });

  terminal.pressCtrlC();
  await untilShown(/Everything has stopped/);
  await terminal.done;
  expect(shown()).not.toContain("being killed");
  for (const name of ["gateway", "pool-manager"]) expect(shown()).not.toContain(`system/${name}`);
});

test("the three strategies restart the right children, each stopped by Ctrl-C in reverse order", async (context) => {
  const group = (strategy) => ({ strategy, children: { a: tracked(), b: tracked(), c: tracked() } });
  const children = { one: group("one_for_one"), rest: group("rest_for_one"), all: group("one_for_all") };
  const project = await create(context, { children }, FILES);
  await project.up();
  expect(takeOrder(project)).toEqual(
    Object.keys(children).flatMap((name) => ["a", "b", "c"].map((child) => `start ${name}/${child}`)),
  );
  const expected = {
    one: ["start one/b"],
    rest: ["stop rest/c", "start rest/b", "start rest/c"],
    all: ["stop all/c", "stop all/a", "start all/a", "start all/b", "start all/c"],
  };
  for (const [name, order] of Object.entries(expected)) {
    await project.untilReplaced(await project.kill(`${name}/b`));
    await project.untilState(`${name}/c`, "running");
    expect(takeOrder(project)).toEqual(order);
  }
  // One that starts first has two runs for a moment, and keeps the old one if the new one fails.
  const deploy = (...command) => {
    project.configure({ children: { web: tracked({ command, replace: "start_first" }), ...children } });
    return project.supervisor.reload({});
  };
  await deploy("node", "tracked.js", "v1");
  expect((await deploy("node", "missing.js")).outcome.failures).toMatchObject([{ path: "web" }]);
  await deploy("node", "tracked.js", "v2");
  expect(takeOrder(project)).toEqual(["start v1", "start v2", "stop v1"]);

  const { pid } = await project.child("system/gateway");
  await project.ok("restart", "system/gateway");
  expect(await notices(project)).toMatch(/system\/gateway was stopped .* exited with code 0/);
  await project.ok("down");
  expect(takeOrder(project).slice(0, 4)).toEqual(["stop all/c", "stop all/b", "stop all/a", "stop rest/c"]);
  expect(await project.living([pid])).toEqual([]);
});

test("a family stops as one: by a single Ctrl-C, by a kill at the timeout, and when its main process dies", async (context) => {
  const project = await create(
    context,
    {
      children: {
        parent: { command: ["node", "parent.js"], ready: { log: "^pid" } },
        wrapped: { command: "echo wrapped && node tracked.js inner 1500", ready: { log: "^up" } },
        stubborn: tracked({ command: ["node", "tracked.js", "stubborn", "600000"], stop: { timeout: "5s" } }),
        daemon: { command: ["node", "daemon.js"], pid_file: "daemon.pid" },
        plain: {
          command: ["node", "-e", "console.log('up'); setInterval(() => {}, 1000)"],
          ready: { log: "^up" },
        },
        crash: once(["node", "-e", "process.exit(0xc0000005 | 0)"]),
        negative: once(["node", "-e", "process.exit(-1)"]),
      },
    },
    {
      ...FILES,
      // The middle process is gone at once, so nothing but the job links the grandchild to the child.
      "parent.js": `
        console.log("pid " + require("child_process").execFileSync(process.execPath, ["daemon.js"]));
        setInterval(() => {}, 1000);`,
      "daemon.js": `
        const options = { detached: true, stdio: "ignore" };
        const child = require("child_process").spawn(process.execPath, ["-e", "setInterval(() => {}, 1000)"], options);
        child.unref();
        if (process.env.HEARTWOOD_PATH === "daemon") require("fs").writeFileSync("daemon.pid", String(child.pid));
        console.log(String(child.pid));`,
    },
  );
  await project.up();
  const grandchild = Number(/pid (\d+)/.exec(project.log("parent"))[1]);
  expect(await project.living([grandchild])).toEqual([grandchild]);
  const parent = await project.child("parent");
  await project.terminate(parent.pid);
  await project.untilReplaced(parent);
  expect(await project.living([grandchild])).toEqual([]);

  const daemon = await project.untilChild(
    "daemon",
    "follows its pid file",
    ({ pid }) => pid === Number(project.read("daemon.pid")),
  );
  await project.terminate(daemon.pid);
  await project.untilReplaced(daemon);

  takeOrder(project);
  await project.ok("stop", "wrapped");
  await project.ok("stop", "stubborn");
  await project.ok("stop", "plain");
  expect(takeOrder(project)).toEqual(["stop inner", "stop stubborn"]);
  const told = await notices(project);
  expect(told.match(/^\S+(?= is being killed)/gm)).toEqual(["stubborn"]);
  expect(told).toMatch(/^stubborn was stopped .* killed by SIGKILL/m);
  expect(told).toMatch(/^crash .*killed by STATUS_ACCESS_VIOLATION/m);
  expect(told).toMatch(/^negative .*exited with code -1/m);
});

test("children are adopted after an upgrade and a supervisor's crash, with their output, exit codes and families", async (context) => {
  const children = {
    asker,
    talker: obedient({ stdin: "open", limits: { max_memory_mb: 2000 } }),
    early: obedient({ restart: "temporary" }),
    late: obedient({ restart: "temporary" }),
    parent: obedient({ env: { DAEMON: "1" } }),
  };
  const project = await create(context, { children }, FILES);
  await project.up();
  const before = await project.children();
  const { launcherPid } = await project.supervisor.getInstance({});
  const untilTold = (pattern) =>
    until(`it tells ${pattern}`, async () => pattern.test(await notices(project)));
  const expectSame = async (...paths) => {
    const now = await project.children();
    for (const path of paths)
      expect(now[path], path).toMatchObject({ pid: before[path].pid, state: "running", restarts: 0 });
  };

  // An upgrade replaces the launcher too, and the new one must hold all that the old one did.
  await answerAsker(project, "Ada");
  expect(await project.ok("upgrade")).toContain("has taken over");
  await untilNewLauncher(project, launcherPid);
  await answerAsker(project, "Bob");
  await expectSame("asker", "talker", "early", "late", "parent");

  // The talker has more to say than its pipe holds, so it blocks until the next supervisor reads.
  await project.evaluate(`
    process.kill(${(await project.supervisor.getInstance({})).pid}, "SIGKILL");
    require("fs").writeFileSync("talker", "20000");
    require("fs").writeFileSync("early", "-7");`);
  await untilLogged(project, "talker", "\n20000\n");
  await untilTold(/^early .*exited with code 7/m);
  await expectSame("asker", "talker", "late", "parent");
  expect((await answerAsker(project, "Cy")).slice(0, 2)).toEqual(["name? Ada", "Ada has 70 by 20"]);
  expect(project.log("early")).toBe("up\nlast words\n");

  project.write("late", "-9");
  await untilTold(/^late .*exited with code 9/m);
  const daemon = Number(project.read("daemon"));
  expect(await project.living([daemon])).toEqual([daemon]);
  project.write("parent", "-1");
  await project.untilReplaced(before.parent);
  expect(await project.living([daemon])).toEqual([]);
  await project.supervisor.stopChild({ path: "talker" }, { deadlineMs: 45_000 });
  const numbers = Array.from({ length: 20_000 }, (_, index) => index + 1);
  expect(project.log("talker")).toBe(`${["up", ...numbers, "polite"].join("\n")}\n`);
  await project.supervisor.stopChild({ path: "asker" }, { deadlineMs: 45_000 });
  expect(project.log("asker")).toMatch(/\nCy has 70 by 20\nlast words\n$/);
});

test("when the launcher and the supervisor both end, `up` adopts the children, and `down --kill` ends them", async (context) => {
  const children = {
    asker,
    talker: obedient({ stdin: "open" }),
    parent: obedient({ env: { DAEMON: "1" } }),
    daemon: { command: ["node", "daemon.js"], pid_file: "daemon.pid" },
    hidden: obedient(),
  };
  const daemonises = `
    const child = require("child_process").spawn(process.execPath, ["-e", "setInterval(() => {}, 1000)"], { detached: true, stdio: "ignore" });
    child.unref();
    require("fs").writeFileSync("daemon.pid", String(child.pid));`;
  const project = await create(context, { children }, { ...FILES, "daemon.js": daemonises });
  await project.up();
  await project.untilChild(
    "daemon",
    "follows its file",
    ({ pid }) => pid === Number(project.read("daemon.pid")),
  );
  const before = await project.children();
  // This wipes one child's list of handles, as if it were in another session, where that list cannot be seen.
  await killBoth(
    project,
    `const hidden = call("kernel32", "intptr_t OpenProcess(uint32_t, int, uint32_t)", 0x400, 0, ${before.hidden.pid});
    const times = [0, 1, 2, 3].map(() => new BigUint64Array(1));
    call("kernel32", "int GetProcessTimes(intptr_t, void *, void *, void *, void *)", hidden, ...times);
    const name = "heartwood-${JSON.parse(project.read(".heartwood/id")).id}-${before.hidden.pid}-" + times[0][0];
    const memory = call("kernel32", "intptr_t OpenFileMappingW(uint32_t, int, str16)", 6, 0, name);
    const list = call("kernel32", "intptr_t MapViewOfFile(intptr_t, uint32_t, uint32_t, uint32_t, size_t)", memory, 6, 0, 0, 0);
    call("kernel32", "void RtlZeroMemory(intptr_t, size_t)", list, 4096);`,
  );
  project.write("talker", "20000");
  project.write("parent", "-1");
  const orphan = project.read("daemon");
  await until(
    "a family ends with its main process",
    async () => (await project.living([orphan])).length === 0,
  );

  await project.run("up", "-d");
  for (const path of ["parent", "hidden"]) await project.untilReplaced(before[path]);
  expect(await project.living([before.hidden.pid])).toEqual([]);
  await untilLogged(project, "talker", "\n20000\n");
  await answerAsker(project, "Ada");
  const after = await project.children();
  for (const path of ["asker", "talker", "daemon"])
    expect(after[path], path).toMatchObject({ pid: before[path].pid, state: "running", restarts: 0 });
  await project.supervisor.stopChild({ path: "talker" }, { deadlineMs: 45_000 });
  const numbers = Array.from({ length: 20_000 }, (_, index) => index + 1);
  expect(project.log("talker")).toBe(`${["up", ...numbers, "polite"].join("\n")}\n`);

  // Some of these are the first `up`'s, and some the second's.
  const pids = [
    ...["asker", "daemon", "parent", "hidden"].map((path) => after[path].pid),
    Number(project.read("daemon")),
  ];
  await killBoth(project);
  expect(await project.living(pids)).toEqual(pids);
  await project.ok("down", "--kill");
  const services = ["gateway", "pool-manager"].map((name) => after[`system/${name}`].pid);
  expect(await project.living([...pids, ...services])).toEqual([]);
});

test("`up` starts nothing while an object that is not its own has the name of the folder's job, and says which", async (context) => {
  const project = await create(context, { children: { web: tracked() } }, FILES);
  await project.up();
  const name = `Global\\heartwood-${JSON.parse(project.read(".heartwood/id")).id}-9`;
  await project.ok("down");
  takeOrder(project);
  // Wine has only one account, so an object of another type stands for a job that is closed to us.
  const holding = project.evaluate(`
    const fs = require("fs");
    call("kernel32", "intptr_t CreateEventW(void *, int, int, str16)", null, 0, 0, ${JSON.stringify(name)});
    fs.writeFileSync("held", "yes");
    while (!fs.existsSync("release")) await require("timers/promises").setTimeout(50);`);
  await until("the name is held", () => project.read("held"));
  const refused = await project.run("up", "-d", "--port", String(project.port));
  project.write("release", "");
  await holding;
  expect(refused).toMatchObject({ code: 1, stderr: expect.stringContaining(name) });
  expect(takeOrder(project)).toEqual([]);

  await project.up();
  expect(takeOrder(project)).toEqual(["start web"]);
});

test("hooks run, a killed launcher is replaced, and the children stop in order at a logoff", async (context) => {
  const never = { restart: { max_restarts: 0 } };
  const hooks = {
    check: "echo not today&& exit 4",
    before_start: "echo before>> hooks",
    after_stop: "echo after>> hooks&& node last-run.js",
  };
  const children = {
    first: { children: { a: tracked(never), b: tracked(never) } },
    last: tracked({ ...never, hooks }),
  };
  const lastRun = "console.log(require(process.env.HEARTWOOD_LAST_RUN).lastLines);";
  const project = await create(context, { children }, { ...FILES, "last-run.js": lastRun });
  await project.up();
  takeOrder(project);
  await expect(project.supervisor.restartChild({ path: "last" })).rejects.toThrow(/code 4\n +\| not today/);
  expect(await project.run("up", "-d")).toMatchObject({
    code: 1,
    stderr: expect.stringContaining("already running"),
  });

  const before = await project.children();
  const first = await project.supervisor.getInstance({});
  await project.terminate(first.launcherPid);
  await untilNewLauncher(project, first.launcherPid);
  expect((await project.child("last")).pid).toBe(before.last.pid);

  await killBoth(project);
  await project.up();
  expect(takeOrder(project)).toEqual([]);

  const { pid } = await project.supervisor.getInstance({});
  await project.evaluate(`
    const [owner, QUERY_END_SESSION] = [new Uint32Array(1), 0x11];
    let window = 0;
    do {
      window = call("user32", "intptr_t FindWindowExW(intptr_t, intptr_t, str16, str16)", 0, window, "Heartwood", null);
      if (window === 0) throw new Error("The supervisor has no window");
      call("user32", "uint32_t GetWindowThreadProcessId(intptr_t, void *)", window, owner);
    } while (owner[0] !== ${pid});
    if (!call("user32", "intptr_t SendMessageW(intptr_t, uint32_t, uintptr_t, intptr_t)", window, QUERY_END_SESSION, 0, 0))
      throw new Error("It refused");`);
  await until("it is down", async () => (await project.run("status")).code === 3);
  expect(takeOrder(project)).toEqual(["stop last", "stop first/b", "stop first/a"]);
  expect(project.read("hooks").trim().split(/\s+/)).toEqual(["before", "after"]);
  expect(project.log("last").match(/\[after_stop\] \[ 'up' \]/g)).toHaveLength(1);
});

test("when its console takes a foreground `up` with it, the supervisor stops the tree in order", async (context) => {
  const project = await create(context, { children: { a: tracked(), b: tracked() } }, FILES);
  const cli = windowsPath(join(ROOT, "dist", "cli.js"));
  const terminal = onConsole(project, `node "${cli}" up --port ${project.port}`, project.folder);
  await until("it is up", () => project.read("console").includes("Heartwood is up"));
  await project.terminate((await project.supervisor.getInstance({})).launcherPid);
  await terminal.done;
  await until("it is down", async () => (await project.run("status")).code === 3);
  expect(takeOrder(project)).toEqual(["start a", "start b", "stop b", "stop a"]);
});

test("commands are found and quoted as Windows needs, and what it lacks is a clear error", async (context) => {
  const words = [
    "a b",
    "",
    'say "hi"',
    "a&b|c>d",
    '" & echo no > injected & "',
    // Wine's cmd.exe, unlike Windows', expands again what an expansion gave, so no quoting gets these past it.
    ...(UNDER_WINE ? [] : ["%PATH%", "100%"]),
    "!x!",
    "^",
    "(x)",
    "C:\\a b\\",
    '\\"',
    "a,b;c=d",
  ];
  const env = { path: "my tools;${PATH}", Greeting: "hello", GREETING: "${greeting} again" };
  const project = await create(
    context,
    {
      children: {
        program: once(["node", "args.js", ...words, "two\nlines", "é😀"]),
        batch: once(["shim", ...words], { env }),
        bat: once(["./old.bat", "a b"]),
        string: once('node args.js "a b" %GREETING% && echo second', { env }),
        variables: once(
          ["node", "-p", "Object.entries(process.env).filter(([name]) => /^greeting$/i.test(name)).join()"],
          { env },
        ),
        missing: once(["no-such-program"]),
        script: once(["args.js"]),
        lines: once(["shim", "two\nlines"], { env }),
        probed: tracked({
          health: { command: "exit 0", interval: "1s" },
          stop: { command: "echo stopping && taskkill /f /pid %HEARTWOOD_PID%", timeout: "60s" },
        }),
      },
    },
    {
      ...FILES,
      "my tools/shim": "#!/bin/sh\n",
      "my tools/shim.cmd": '@node "%~dp0..\\args.js" %*\r\n',
      "old.bat": "@echo first is %1\r\n",
    },
  );
  await project.up();
  expect(JSON.parse(await untilLogged(project, "program", "]\n"))).toEqual([...words, "two\nlines", "é😀"]);
  expect(JSON.parse(await untilLogged(project, "batch", "\n"))).toEqual(words);
  expect(readdirSync(project.folder)).not.toContain("injected");
  await untilLogged(project, "bat", 'first is "a b"');
  expect(await untilLogged(project, "string", "second")).toContain('["a b","hello","again"]');
  expect(await untilLogged(project, "variables", "\n")).toBe("Greeting,hello again\n");
  const told = await notices(project);
  expect(told).toContain("the command no-such-program was not found on the PATH");
  expect(told).toContain("the command args.js is not an .exe, .com, .cmd or .bat file");
  expect(told).toContain("the command shim has a line break");
  await until("the probe has passed", async () =>
    /probed +running +healthy/.test(await project.ok("status")),
  );
  await project.ok("stop", "probed");
  expect(project.log("probed")).toContain("stopping");

  expect(await project.run("signal", "probed", "HUP")).toMatchObject({
    code: 2,
    stderr: expect.stringContaining("a signal that Windows has"),
  });
  for (const [keys, problem] of [
    [{ user: "nobody" }, "user cannot be set on Windows"],
    [{ ready: "notify" }, "ready cannot be notify on Windows"],
    [{ listen: 8080 }, "listen cannot be set on Windows"],
    [{ stop: { signal: "SIGQUIT" } }, "a signal that Windows has"],
  ]) {
    project.configure({ children: { a: tracked(keys) } });
    expect(await project.run("validate")).toMatchObject({
      code: 2,
      stderr: expect.stringContaining(problem),
    });
  }
});

test("the named pipe, attach, jobs, rotation and the owner's files", async (context) => {
  const project = await create(
    context,
    {
      children: {
        answerer: { command: ["node", "answerer.mjs"], ready: { log: "^up" } },
        echo: { command: ["node", "-e", "process.stdin.pipe(process.stdout)"], stdin: "attach" },
        asker,
        counter: once(["node", "-e", "for (let n = 1; n <= 5000; n++) console.log(n)"], {
          enabled: false,
          logs: { max_size: "20KB", max_files: 50 },
        }),
      },
      jobs: { greet: { command: "echo hello from a job" } },
    },
    {
      ...FILES,
      "answerer.mjs": `
        import { connect } from "node:net";
        import { once } from "node:events";
        const socket = connect(process.env.HEARTWOOD_SOCKET);
        const body = Buffer.from(JSON.stringify({ token: process.env.HEARTWOOD_TOKEN }));
        socket.write(Buffer.concat([Buffer.from(Uint32Array.of(body.length).buffer), body]));
        const [reply] = await once(socket, "data");
        console.log("up", process.env.HEARTWOOD_SOCKET, String(reply.subarray(4)));
        setInterval(() => {}, 1000);`,
    },
  );
  await project.up();
  expect(project.log("answerer")).toMatch(/^up \\\\\.\\pipe\\heartwood-\w+ .*"name":"answerer"/);

  const input = "0123456789abcdef".repeat(64 * 1024);
  const echoed = await project.runWithInput(input, "attach", "echo");
  expect({ ...echoed, stdout: echoed.stdout === input }).toEqual({ code: 0, stdout: true, stderr: "" });

  await answerAsker(project, "Ada");
  const consoles = () =>
    project.evaluate(`
      const [pids, bytes] = [new Uint32Array(4096), new Uint32Array(1)];
      call("kernel32", "int K32EnumProcesses(void *, uint32_t, void *)", pids, pids.byteLength, bytes);
      return pids.subarray(0, bytes[0] / 4).filter((pid) => {
        const [each, name] = [call("kernel32", "intptr_t OpenProcess(uint32_t, int, uint32_t)", 0x1000, 0, pid), Buffer.alloc(1024)];
        call("kernel32", "int QueryFullProcessImageNameW(intptr_t, uint32_t, void *, void *)", each, 0, name, Uint32Array.of(512));
        return name.includes("conhost.exe", "utf16le");
      }).length;`);
  const withAsker = await consoles();
  await project.supervisor.stopChild({ path: "asker" }, { deadlineMs: 45_000 });
  await until("no handle keeps its console alive", async () => (await consoles()) < withAsker);
  expect(project.log("asker")).toBe("name? Ada\nAda has 70 by 20\nlast words\n");

  await project.ok("job", "run", "greet", "--wait");
  expect(await project.ok("logs", "jobs/greet")).toContain("hello from a job");

  const count = async () => {
    await project.ok("start", "counter");
    await project.untilState("counter", "exited");
  };
  const files = () =>
    readdirSync(project.path(".heartwood/logs")).filter((name) => name.startsWith("counter"));
  await count();
  const rotated = files().length;
  expect(rotated).toBeGreaterThan(5);
  // As an editor or Get-Content does, it shares the file for reading and writing but not for renaming.
  const reader = project.evaluate(`
    const fs = require("fs");
    const open = "intptr_t CreateFileW(str16, uint32_t, uint32_t, void *, uint32_t, uint32_t, intptr_t)";
    fs.writeFileSync("held", String(call("kernel32", open, ".heartwood/logs/counter.log", 0x80000000, 3, null, 3, 0, 0)));
    while (!fs.existsSync("release")) await require("timers/promises").setTimeout(50);`);
  await until("the file is held", () => Number(project.read("held")) > 0);
  await count();
  expect(files()).toHaveLength(rotated);
  project.write("release", "");
  await reader;
  await count();
  expect(files().length).toBeGreaterThan(rotated);
  const numbers = (await project.ok("logs", "counter", "-n", "20000")).match(/\d+$/gm).map(Number);
  expect(numbers).toEqual(Array.from({ length: 15_000 }, (_, index) => (index % 5000) + 1));

  const rules = await project.evaluate(`
    return [".heartwood", ".heartwood/secret", ".heartwood/token", "heartwood.yaml"].map((file) => {
      const [descriptor, text] = [Buffer.alloc(4096), [null]];
      call("advapi32", "int GetFileSecurityW(str16, uint32_t, void *, uint32_t, void *)", file, 4, descriptor, 4096, new Uint32Array(1));
      call("advapi32", "int ConvertSecurityDescriptorToStringSecurityDescriptorW(void *, uint32_t, uint32_t, _Out_ str16 *, void *)", descriptor, 1, 4, text, null);
      return [...text[0].matchAll(/;([\\w-]+)\\)/g)].map((match) => match[1]).filter((who) => who !== "SY");
    });`);
  const owner = expect.stringMatching(/^(S-1-5-21-|S-1-12-|LA$)/);
  expect(rules.slice(0, 3)).toEqual([[owner], [owner], [owner]]);
  expect(rules[3]).not.toEqual([owner]);
});

test("pools of every type run tasks, and a task's subprocesses end with its attempt", async (context) => {
  const module = {
    module: "./tasks.mjs",
    min_workers: 1,
    max_workers: 1,
    spend: { usd: { max: 1, per: "1h" } },
  };
  const project = await create(
    context,
    {
      worker_pools: {
        ...Object.fromEntries(
          ["prefork", "thread", "async"].map((type) => [type, { ...module, pool_type: type }]),
        ),
        exec: { exec: ["task.cmd"], min_workers: 1, max_workers: 1, max_attempts: 1 },
      },
    },
    {
      ...FILES,
      "tasks.mjs": `
        import { execFileSync, spawn } from "node:child_process";
        import { writeFileSync } from "node:fs";
        const PING = ["ping", ["-n", "600", "127.0.0.1"], { stdio: "ignore" }];
        const daemon = (...args) => Number(execFileSync(process.execPath, ["daemonise.cjs", ...args]));
        // A daemon hears no Ctrl-C, so it would hold up the pools that are stopped below.
        const own = process.env.HEARTWOOD_PATH.includes("async") ? [daemon()] : [];
        export const square = (n) => n * n;
        export const pay = (n, context) => context.spend("usd", n);
        export function leave() {
          const helper = spawn(...PING);
          helper.unref();
          return { kept: [...own, helper.pid], left: [spawn(...PING).pid, daemon()], bare: daemon("bare") };
        }
        export function hold(file, context) {
          writeFileSync(file, String(daemon()));
          if (file === "blocked") execFileSync(...PING);
          return new Promise((resolve) => context.signal.addEventListener("abort", resolve));
        }`,
      "task.cmd": "@node task.js\r\n",
      "task.js": `
        const fs = require("fs");
        const n = JSON.parse(fs.readFileSync(0, "utf8"));
        if (process.env.HEARTWOOD_TASK === "square") console.log(n * n);
        else {
          const options = { detached: true, stdio: "ignore" };
          const child = require("child_process").spawn(process.execPath, ["-e", "setInterval(() => {}, 1000)"], options);
          fs.writeFileSync("pids", [process.pid, child.pid].join());
        }`,
    },
  );
  await project.up();
  for (const pool of ["prefork", "thread", "async", "exec"])
    expect(await project.ok("task", "submit", pool, "square", "--data", "7", "--wait")).toBe("49\n");
  const id = (await project.ok("task", "submit", "exec", "hang", "--data", "1")).trim();
  const pids = await until("the command runs", () => project.read("pids"));
  expect(await project.living(pids)).toHaveLength(2);
  await project.ok("task", "cancel", id);
  await until("its processes are gone", async () => (await project.living(pids)).length === 0);

  const hold = async (pool, file) => {
    const id = await poolOf(project, pool).submit("hold", file);
    return { id, pid: Number(await until("it has left a daemon", () => project.read(file))) };
  };
  const neighbour = await hold("async", "neighbour");
  const results = await Promise.all(POOL_TYPES.map((type) => poolOf(project, type).run("leave")));
  const [kept, left, bare] = ["kept", "left", "bare"].map((key) =>
    results.flatMap(({ result }) => result[key]),
  );
  expect(await project.living([neighbour.pid, ...kept, ...left])).toEqual([neighbour.pid, ...kept]);
  const blocked = await hold("thread", "blocked");
  for (const { id } of [neighbour, blocked]) await poolOf(project, "thread").client.cancelTask({ id });
  await until(
    "the cancelled tasks' daemons and the bare ones are gone",
    async () => (await project.living([neighbour.pid, blocked.pid, ...bare])).length === 0,
  );
  expect((await project.child("pools/thread/worker.1")).restarts).toBe(0);

  await project.ok("task", "submit", "thread", "pay", "--data", "1", "--wait");
  await project.untilState("pools/thread", "resting");
  await project.ok("stop", "pools/prefork");
  await until("the worker has left by itself", async () =>
    /prefork\/worker\.1 .*exited with code 0/.test(await notices(project)),
  );
});

test("a Python child talks over the named pipe and stops at Ctrl-C, and Python pools run", async (context) => {
  const python = windowsPython(context);
  const pool = (type) => ({ module: "./tasks.py", python, pool_type: type, min_workers: 1, max_workers: 1 });
  const project = await create(
    context,
    {
      children: { child: { command: [python, "child.py"], ready: "heartbeat", stop: { timeout: "1m" } } },
      worker_pools: { thread: pool("thread"), async: pool("async") },
    },
    {
      ...FILES,
      "tasks.py": [
        "import os, subprocess, sys, time",
        "def daemon(): return int(subprocess.check_output(['node', 'daemonise.cjs']))",
        "own = daemon()",
        "def leave(file):",
        "    code = os.system(f'node daemonise.cjs >{file} & exit 3')",
        "    with open(file) as pid: return {'code': code, 'own': own, 'left': [daemon(), int(pid.read())]}",
        "async def square(n, context): print('é'); context.save(n); return n * n",
        "def hang():",
        "    child = subprocess.Popen([sys.executable, '-c', 'import time; time.sleep(600)'])",
        "    with open('pids', 'w') as file: file.write(f'{os.getpid()},{child.pid}')",
        "    time.sleep(600)",
      ].join("\n"),
      "child.py": [
        "import heartwood",
        "child = heartwood.supervised()",
        "child.command('square')(lambda pool: child.tasks.run(pool, 'square', 7))",
        "child.on_shutdown(lambda: print('the hook ran'))",
        "child.serve()",
      ].join("\n"),
    },
  );
  await project.up();
  await project.untilState("child", "running");
  for (const name of ["thread", "async"])
    expect(await project.ok("send", "child", "square", `pool=${name}`, "--timeout", "1m")).toBe("49\n");
  await until("the print is logged", () => /\] é\n/.test(project.log("pools/async/worker.1")));
  const runs = await Promise.all(["thread", "async"].map((name) => poolOf(project, name).run("leave", name)));
  expect(runs.map(({ result }) => result.code)).toEqual([3, 3]);
  const [own, left] = ["own", "left"].map((key) => runs.flatMap(({ result }) => result[key]));
  expect(await project.living([...own, ...left])).toEqual(own);
  const id = (await project.ok("task", "submit", "thread", "hang")).trim();
  const pids = await until("the task runs", () => project.read("pids"));
  await project.ok("task", "cancel", id);
  await until("its processes are gone", async () => (await project.living(pids)).length === 0);
  await project.ok("stop", "child");
  expect(project.log("child")).toContain("the hook ran");
});

test("a child has its priority, cores and limits, and many exits at once are all seen", async (context) => {
  const project = await create(
    context,
    {
      children: {
        modest: once(["node", "modest.js"], { priority: "below_normal", affinity: [0] }),
        hog: { command: ["node", "hog.js"], limits: { max_memory_mb: 300 } },
        // More than the 64 that one thread can wait for.
        many: { command: "set /p line=", stdin: "open", replicas: 70 },
      },
    },
    {
      "modest.js": `
        const koffi = require(${JSON.stringify(windowsPath(join(ROOT, "node_modules/koffi")))});
        const masks = new BigUint64Array(2);
        koffi.load("kernel32.dll").func("int GetProcessAffinityMask(intptr_t, void *, void *)")(-1, masks, masks.subarray(1));
        console.log("priority", require("os").getPriority(), "mask", Number(masks[0]));`,
      "hog.js": `
        const fs = require("fs");
        if (!fs.existsSync("hogged")) { fs.writeFileSync("hogged", ""); globalThis.kept = Buffer.alloc(400 * 2 ** 20, 1); }
        setInterval(() => {}, 1000);`,
    },
  );
  await project.up();
  expect(await untilLogged(project, "modest", "\n")).toBe("priority 10 mask 1\n");
  await until("the hog is restarted", async () => /^hog .*memory/m.test(await notices(project)));
  const pidsOfMany = async () =>
    Object.values(await project.children()).filter(
      ({ path, state }) => /^many\./.test(path) && state === "running",
    );
  const before = await pidsOfMany();
  expect(before).toHaveLength(70);
  await project.supervisor.signalChild({ path: "many", signal: "KILL" });
  await until(
    "all are back",
    async () => (await pidsOfMany()).filter(({ restarts }) => restarts === 1).length === 70,
    120_000,
  );
  expect(await project.ok("doctor")).toContain("Job Object");
});

test("a command sink gets its JSON, and at its timeout is killed with what it started", async (context) => {
  const project = await create(
    context,
    {
      children: { idle: tracked() },
      incidents: {
        sinks: [{ command: "node page.js >> paged" }, { command: ["node", "hang.js"], timeout: "5s" }],
      },
    },
    {
      ...FILES,
      "page.js": "process.stdin.pipe(process.stdout);",
      "hang.js": `
        const { pid } = require("child_process").spawn(process.execPath, ["-e", "setInterval(() => {}, 1000)"], { detached: true, stdio: "ignore" });
        require("fs").writeFileSync("pids", process.pid + "\\n" + pid + "\\n");
        setInterval(() => {}, 1000);`,
    },
  );
  await project.up();
  // On a slow machine, the timeout may come before the command has started anything.
  const { stdout } = await until(
    "the command has started a process",
    async () => {
      const result = await project.run("sinks", "--test");
      return project.lines("pids").length === 2 && result;
    },
    120_000,
  );
  expect(stdout).toMatch(/^0 +command +delivered\n1 +command +failed: its command did not end in 5s/m);
  expect(JSON.parse(project.lines("paged")[0])).toMatchObject({ event: "test" });
  await until("both are gone", async () => (await project.living(project.lines("pids"))).length === 0);
});

test("the logs are searched, and after `down` the commands and `mcp` answer from the state folder", async (context) => {
  const project = await create(context, { children: { web: tracked() } }, FILES);
  await project.up();
  await project.untilState("web", "running");
  expect(await project.ok("logs", "--raw", "--grep", "^up$")).toBe("up\n");
  await project.ok("down");
  expect(await project.ok("why", "web")).toContain("`down` was asked for");
  const clientInfo = { name: "test", version: "1" };
  const requests = [
    { id: 1, method: "initialize", params: { protocolVersion: "2025-06-18", capabilities: {}, clientInfo } },
    { id: 2, method: "tools/call", params: { name: "logs", arguments: { grep: "^up$" } } },
    { id: 3, method: "tools/call", params: { name: "incidents", arguments: {} } },
  ];
  const input = requests.map((request) => `${JSON.stringify({ jsonrpc: "2.0", ...request })}\n`).join("");
  const { stdout } = await project.runWithInput(input, "mcp");
  expect(stdout).toContain("web | up");
  expect(stdout).toContain("No incident was open");
});

test("with no config, add starts the user's own instance, which ls and export show", async (context) => {
  const project = await create(context, undefined, FILES);
  project.env.XDG_STATE_HOME = windowsPath(project.path("state"));
  project.stateDir = project.path("state/heartwood/own/.heartwood");
  await project.ok("add", "web", "--set", "ready={log: ^up}", "--", "node", "tracked.js");
  expect(takeOrder(project)).toEqual(["start web"]);
  expect(await project.ok("ls")).toMatch(/Your own instance .* running .*\n {2}web +running/);
  expect(await project.ok("export")).toContain(`cwd: ${windowsPath(project.folder)}`);
  await project.ok("down");
  expect(takeOrder(project)).toEqual(["stop web"]);
});
