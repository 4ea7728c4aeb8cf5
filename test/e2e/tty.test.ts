// Children with `tty`, on real pseudo-terminals.
import { existsSync, readdirSync, rmSync } from "node:fs";
import { expect, test } from "vitest";
import { kill } from "../support/processes.ts";
import { needProgram } from "../support/programs.ts";
import { Project } from "../support/project.ts";
import { openTerminal, putOnPath } from "../support/terminal.ts";
import { until } from "../support/until.ts";

const SECRET = "sk-0123456789abcdef";
const shellOf = (context, more = {}) => ({
  command: [needProgram(context, "bash"), "--norc"],
  tty: { columns: 60, rows: 12 },
  env: { PS1: "in> ", HISTFILE: "/dev/null", API_KEY: SECRET },
  ready: { log: "^in>" },
  ...more,
});

/** Asks where the cursor is, and then shows all that it is sent until a full stop. */
const ASKER = `
process.stdin.setRawMode(true);
let got = "";
process.stdout.write("\\x1b]52;c;c3RvbGVu\\x07\\x1b[6n");
process.stdin.on("data", (bytes) => {
  if (got === "") console.log("answered");
  got += bytes;
  if (got.endsWith(".")) process.exit(console.log("answers: " + got.match(/R/g).length));
});`;

function driverOf(project, path) {
  const screen = async (options) => (await project.supervisor.getScreen({ path }, options)).lines.join("\n");
  return {
    screen,
    enter: (text) => project.supervisor.sendKeys({ path, text: `${text}\r` }),
    shows: (pattern) =>
      until(`${path} shows ${pattern}`, async () => {
        const text = await screen();
        if (pattern.test(text)) return text;
        throw new Error(text);
      }),
  };
}

test("a script reads and types into a shell, which keeps its session through our crashes and stops at once", async (context) => {
  const project = await Project.start(
    {
      children: {
        shell: shellOf(context, { stop: { timeout: "10m" } }),
        crash: { command: "seq 20000; printf 'last words'; exit 3", tty: true, restart: "temporary" },
        plain: { command: "sleep 1000" },
      },
    },
    { "asker.js": ASKER },
  );
  const { supervisor } = project;
  const { screen, enter, shows } = driverOf(project, "shell");
  const shell = await project.untilState("shell", "running");

  await project.ok("keys", "shell", "echo $TERM $(stty size </dev/tty) $API_KEY", "--enter");
  await shows(/^xterm-256color 12 60 sk-0.*\nin>$/m);
  expect(await project.ok("screen", "shell")).toMatch(/^in> echo .*\nxterm.*\nin>\n$/);
  const { token } = await supervisor.createToken({ readOnly: true });
  expect(await screen({ token })).toContain("12 60 ${API_KEY}");
  for await (const { drawing } of supervisor.watchScreen({ path: "shell", noFollow: true }, { token }))
    expect(Buffer.from(drawing).toString()).toContain("12 60 ${API_KEY}");
  await enter(`${process.execPath} asker.js`);
  await shows(/^answered/m);
  await project.ok("keys", "shell", "--key", "C-c", "--key", ".");
  await shows(/^answers: 1\nin>/m);
  await enter("sh -c 'echo asleep; exec sleep 1000'");
  await shows(/^asleep/m);
  const typist = await supervisor.createToken({ name: "bot" });
  await supervisor.sendKeys({ path: "shell", keys: ["C-c"] }, { token: typist.token });
  await shows(/\^C\nin>/);
  expect((await project.events()).map(({ message }) => message)).toContain("was typed into by the token bot");

  for (const [request, reason] of [
    [{ path: "shell", text: "never", keys: ["Ctrl-C"] }, "UNKNOWN_KEY"],
    [{ path: "shell", text: "never", run: shell.run + 1000 }, "OTHER_RUN"],
    [{ path: "shell", text: "never".repeat(20_000) }, "TOO_MANY_KEYS"],
    [{ path: "shell" }, "NO_KEYS"],
    [{ path: "plain", text: "x" }, "NO_TERMINAL"],
  ])
    await expect(supervisor.sendKeys(request)).rejects.toMatchObject({ reason });

  await until("the crash is over", () => project.log("crash").includes("last words"));
  expect(project.log("crash")).toBe(
    `${Array.from({ length: 20_000 }, (_, at) => `${at + 1}\n`).join("")}last words\n`,
  );

  // More output than the saved screen takes before it is compacted.
  await enter("seq 70000; kept=yes; echo seen-$kept");
  await shows(/^seen-yes\nin>/m);
  await supervisor.sendKeys({ path: "shell", text: "echo half-" });
  const before = await shows(/in> echo half-$/m);
  expect(before).not.toContain("never");
  await project.untilReplaced(await project.kill("system/supervisor"));
  expect(await screen()).toBe(before);
  const old = await project.child("system/supervisor");
  await project.ok("upgrade");
  await project.untilReplaced(old);
  expect(await screen()).toBe(before);
  await enter("$kept; sleep 1000 & nohup sleep 1001 >/dev/null 2>&1 &");
  await shows(/^half-yes/m);
  expect(project.log("shell").match(/^(seen|half)-yes$/gm)).toEqual(["seen-yes", "half-yes"]);
  expect((await project.child("shell")).pid).toBe(shell.pid);

  await enter("sh -c 'echo busy; exec sleep 1002'");
  await shows(/^busy/m);
  const count = project.processes().length;
  await supervisor.stopChild({ path: "shell" }, { deadlineMs: 45_000 });
  await until("the shell and its three jobs are gone", () => project.processes().length <= count - 4);
  await expect(screen()).rejects.toMatchObject({ reason: "NOT_RUNNING" });
  expect(readdirSync(project.path(".heartwood/screens"))).toEqual([]);
});

test("a child whose terminal nothing held is started again, and a lost screen is reported", async () => {
  const project = await Project.start({
    children: {
      deaf: { command: "trap '' HUP; echo up; exec sleep 1000", tty: true, ready: { log: "^up" } },
    },
  });
  const deaf = await project.untilState("deaf", "running");
  const messages = async () => (await project.events()).map(({ message }) => message).join("\n");

  const first = await project.kill("system/supervisor", "SIGSTOP");
  rmSync(project.path(".heartwood/screens"), { recursive: true });
  kill(first.pid);
  const second = await project.untilReplaced(first);
  expect(await messages()).toContain("was adopted without its saved screen");
  expect(existsSync(project.path(`.heartwood/screens/${deaf.run}`))).toBe(true);

  const { launcherPid } = await project.supervisor.getInstance({});
  for (const signal of ["SIGSTOP", "SIGKILL"]) for (const pid of [launcherPid, second.pid]) kill(pid, signal);
  await until(
    "both are gone",
    () => ![launcherPid, second.pid].some((pid) => project.processes().includes(pid)),
  );
  await project.up();
  await project.untilReplaced(deaf);
  expect(await messages()).toContain("its terminal closed when both the launcher and the supervisor ended");
});

test("people attach, resize, watch and detach, and get their terminals back as they were", async (context) => {
  const project = await Project.create({ children: { shell: shellOf(context) } }, { "asker.js": ASKER });
  putOnPath(project);
  project.env.PS1 = "out> ";
  const user = await openTerminal(context, project, "bash", "--norc");
  await user.tmux("set-option", "-s", "set-clipboard", "on");
  await project.up();
  const { enter, shows } = driverOf(project, "shell");
  const size = async () =>
    Object.values((await project.supervisor.getScreen({ path: "shell" })).size).slice(1);
  const modes = () =>
    user.tmux("display-message", "-p", "#{alternate_on}#{keypad_cursor_flag}#{mouse_any_flag}#{cursor_flag}");
  await enter("echo; echo earlier-$((1 + 1))");
  await shows(/^earlier-2/m);

  await user.keys(
    'was=$(stty -g); heartwood attach shell; echo "left $? $([ $was = $(stty -g) ] && echo same)"',
    "Enter",
  );
  await user.shows(/^earlier-2/m);
  const watcher = project.spawn("attach", "shell", "--read-only");
  await until("the watcher sees the screen", () => watcher.stdout.includes("earlier-2"));
  watcher.child.stdin.write("ignored");
  await user.keys("stty size", "Enter");
  await user.shows(/^24 80/m);
  await user.tmux("resize-window", "-x", "100", "-y", "30");
  await until("the child's terminal follows", async () => String(await size()) === "100,30");

  await user.keys(`${process.execPath} asker.js`, "Enter");
  await user.shows(/^answered/m);
  await user.keys(".");
  await user.shows(/^answers: 1/m);
  expect(await user.tmux("list-buffers")).toBe("");

  await project.untilReplaced(await project.kill("system/supervisor"));
  await until("the user is attached again", async () => String(await size()) === "100,30");
  await user.keys("printf 'back-%s\\n\\e[?1h\\e[?1000h\\e[?25l' again", "Enter");
  await user.shows(/^back-again/m);
  await until("the program's modes are set", async () => (await modes()) === "1110\n");
  await user.keys("C-]");
  expect(await user.shows(/^left 0 same/m)).not.toContain("back-again");
  expect(await modes()).toBe("0001\n");
  await until("the size is the config's again", async () => String(await size()) === "60,12");

  await until("the watcher is back", () => watcher.stdout.includes("back-again"));
  await enter("exit");
  expect(await watcher.done).toMatchObject({ code: 1, stderr: "heartwood: shell ended\n" });
  expect(project.log("shell")).not.toContain("ignored");
});
