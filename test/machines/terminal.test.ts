// The command line as it meets a terminal, a shell and a pipe.
import { expect, test } from "vitest";
import { sleeper } from "../support/children.ts";
import { Project } from "../support/project.ts";
import { openTerminal, putOnPath } from "../support/terminal.ts";
import { until } from "../support/until.ts";

/** Clears the screen, sets the title, does both again in C1, backs up, and turns what follows around. */
const HOSTILE = "<\x1b[2J\x1b]0;title\x07\x9b2J\x9d0;title\x9c\b\u202e\u2066>";

async function expectInertOutput(project) {
  const ran = await project.run("job", "run", "digest", "--wait");
  const waited = await project.run("task", "submit", "texts", "fail", "--wait");
  const id = JSON.parse(waited.stdout).error.task;
  await until("the incident is open", async () => (await project.ok("incidents")).includes("parked"));
  const commands = [
    ["status"],
    ["why", "hostile"],
    ["why", "hostile", "--json"],
    ["incidents"],
    ["sweep"],
    ["events"],
    ["events", "--json"],
    ["jobs", "digest"],
    ["logs"],
    ["task", "get", id],
    ["task", "list", "texts"],
  ];
  const results = await Promise.all(commands.map((args) => project.run(...args)));
  for (const [index, { stdout, stderr }] of [...results, ran, waited].entries()) {
    expect.soft(stdout + stderr, String(commands[index])).toMatch(/\\(x1b|u001b)\]0;title/);
    expect.soft((stdout + stderr).replaceAll("\n", "")).not.toMatch(/[\p{Cc}\u202e\u2066]/u);
  }
}

async function expectQuietPipes(project) {
  const piped = (line) => project.spawnProgram("bash", ["-o", "pipefail", "-c", `heartwood ${line}`]).done;
  project.write("many.jsonl", "1\n".repeat(1500));
  const lines = [
    "--help | true",
    "logs | true",
    "logs -f hostile | head -1",
    "events -f | head -1",
    "status --watch --json | head -1",
    "status --watch | head -2",
    "task submit idle any --from many.jsonl | true",
  ];
  const results = await Promise.all(lines.map(piped));
  expect(results).toMatchObject(lines.map(() => ({ code: 0, stderr: "" })));
  expect(JSON.parse(results[4].stdout).children[0].path).toBe("system");
  expect(results[5].stdout).toMatch(/^\d{4}-[\d :.-]+\nPATH /);
  expect(Number((await project.json("pools")).pools.find(({ name }) => name === "idle").queued)).toBe(1500);
  expect(await piped("job run digest --wait 2>&1 | true")).toMatchObject({ code: 1 });
}

async function expectCompletion(context, project) {
  const shells = {
    bash: [["--norc"], 'eval "$(heartwood completion bash)"'],
    zsh: [["-f"], 'autoload compinit; compinit -uD; eval "$(heartwood completion zsh)"'],
    fish: [["--no-config"], "heartwood completion fish | source"],
  };
  const typed = {
    "resta\t--rol\tapp/loop.2\t": "restart --rolling app/loop.2 ",
    "task list te\t--state=dea\t--file=heartwood.y\t": "task list texts --state=dead --file=heartwood.yaml ",
    "job run di\t": "job run digest ",
    "why pools/texts/w\t": "why pools/texts/worker.1 ",
  };
  const inTerminal = async ([shell, [args, setUp]]) => {
    const { keys, shows } = await openTerminal(context, project, shell, ...args);
    await keys(`${setUp}; echo set''up`, "Enter");
    await shows(/^setup$/m);
    for (const [start, whole] of Object.entries(typed)) {
      await keys("C-u", `heartwood ${start}END`);
      await shows(new RegExp(`heartwood ${whole.replaceAll(/(?<=.)/g, "\n?")}E\n?N\n?D`));
    }
  };
  await Promise.all(Object.entries(shells).map(inTerminal));
}

async function expectWatch(context, project) {
  const { tmux, keys, shows } = await openTerminal(context, project, "sh", "-i");
  const modes = () => tmux("display-message", "-p", "#{alternate_on} #{cursor_flag} #{wrap_flag}");
  const watch = async () => {
    const command = "sh -c 'echo $$ > pid; exec heartwood status app --interval 100ms'";
    await keys(
      `clear; was=$(stty -g); ${command}; code=$?; [ $was = $(stty -g) ] && echo sane $code`,
      "Enter",
    );
    await shows(/^PATH .* MEMORY\n.*q quits/s);
    expect(await modes()).toBe("1 0 0\n");
  };
  const restored = async (code) => {
    await shows(new RegExp(`^sane ${code}$`, "m"));
    expect(await modes()).toBe("0 1 1\n");
  };

  await watch();
  expect(await tmux("capture-pane", "-pe")).toContain("\x1b[32mrunning");
  const remote = ["--address", `127.0.0.1:${project.port}`, "--token", project.token];
  const events = project.spawn("events", "-f", ...remote);
  await until("events are followed from afar", () => events.stdout);
  await project.kill("system/supervisor");
  await shows(/loop\.2 +running.*No answer from the supervisor/s);
  await until("the supervisor is back", () => project.supervisor.stopChild({ path: "app/loop.2" }));
  expect((await shows(/loop\.2 +stopped/)).match(/PATH/g)).toHaveLength(1);
  await until("they still are", () => /app\/loop\.2 .*stopped/.test(events.stdout));
  events.child.kill();
  await tmux("resize-window", "-x", "44", "-y", "4");
  await keys("End");
  await shows(/^PATH +STATE +UPTIME .*\n +app\/loop\.2 .*\n +stopped by hand\n.* 3-4 of 4/);
  await tmux("resize-window", "-x", "80", "-y", "24");
  await keys("q");
  await restored(0);

  await watch();
  process.kill(Number(project.read("pid")), "SIGTERM");
  await restored(143);

  await watch();
  await project.supervisor.shutdown({});
  await restored(0);
  await shows(/Heartwood is down/);
}

test("a child cannot drive the terminal, pipes close quietly, Tab completes, and --watch redraws", async (context) => {
  const print = ["sh", "-c", "cat hostile.txt; cat hostile.txt >&2; exit 1"];
  // During a trial, `status` would not show why it had failed.
  const restart = { max_restarts: 0, recovery_timeout: "never" };
  const project = await Project.start(
    {
      children: {
        app: { children: { loop: sleeper({ replicas: 2 }) } },
        hostile: { command: print, restart },
        // The name of a program that is missing becomes a reason, which goes where last lines do not.
        missing: { command: [`./${HOSTILE}`], restart },
      },
      jobs: { digest: { command: print } },
      worker_pools: { texts: { exec: print, max_attempts: 1, min_workers: 1 }, idle: {} },
    },
    { "hostile.txt": `${HOSTILE}\n` },
  );
  putOnPath(project);
  await project.untilState("missing", "failed");
  await expectInertOutput(project);
  await expectQuietPipes(project);
  expect(await project.run("incidents", "hostil")).toMatchObject({
    code: 1,
    stderr: expect.stringContaining("did you mean hostile?"),
  });
  await expectCompletion(context, project);
  await expectWatch(context, project);
}, 240_000);

test("a foreground up whose reader has gone shuts down", async () => {
  const project = await Project.create({ children: { child: sleeper() } });
  const up = project.spawn("up", "--port", String(project.port));
  up.child.stdout.destroy();
  expect(await up.done).toMatchObject({ code: 0, stderr: "" });
  expect(project.processes()).toEqual([]);
});

test("with no config, or a file for a state folder, the error says what to do", async () => {
  const project = await Project.create(undefined, { "other.yaml": "{}", taken: "" });
  const said = (code, advice) => ({ code, stdout: "", stderr: expect.stringContaining(advice) });
  const commands = [["status"], ["up", "-f", "other.yaml", "--state-dir", "taken"]];
  expect(await Promise.all(commands.map((args) => project.run(...args)))).toMatchObject([
    said(3, "`heartwood init`"),
    said(1, "--state-dir"),
  ]);
});
