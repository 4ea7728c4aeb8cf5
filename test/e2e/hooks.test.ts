import { readdirSync, renameSync, rmSync, statSync } from "node:fs";
import { expect, test } from "vitest";
import { IDLE, untilFile } from "../support/children.ts";
import { isAlive, kill } from "../support/processes.ts";
import { Project } from "../support/project.ts";
import { until } from "../support/until.ts";

/** Keeps a copy of what HEARTWOOD_LAST_RUN names, and then notes the word in the child's own file. */
const note = (word) =>
  `[ -z "$HEARTWOOD_LAST_RUN" ] || cp -p "$HEARTWOOD_LAST_RUN" $HEARTWOOD_PATH.${word}.json; echo ${word} >> $HEARTWOOD_PATH.order`;
const program = (word = "run") => ({ command: `${note(word)}; echo up; ${IDLE}`, ready: { log: "^up$" } });

function helpersOf(project) {
  return {
    takeOrder(path) {
      const lines = project.lines(`${path}.order`);
      project.write(`${path}.order`, "");
      return lines;
    },
    toldTo: (path, word) => JSON.parse(project.read(`${path}.${word}.json`)),
    untilHook: (path, hook) => project.untilChild(path, `runs ${hook}`, (child) => child.hook === hook),
  };
}

test("hooks run around each run, can refuse a change or a start, and are told how the last run ended", async () => {
  const app = {
    ...program(),
    hooks: {
      check: `${note("check")}; echo "bad $VERSION $API_KEY"; test ! -e broken`,
      before_start: `${note("before")}; setsid sleep 1000 & echo $! > daemon; printf preparing`,
      after_stop: `${note("after")}; echo cleaning`,
    },
  };
  const config = (keys = {}) => ({
    children: {
      app: { ...app, ...keys },
      copies: { ...program(), replicas: 2, hooks: { check: "echo check >> copies.order" } },
      refused: {
        ...program(),
        enabled: false,
        restart: "temporary",
        hooks: {
          before_start: "echo no disk; exit 7",
          after_stop: { command: "sleep 1000", timeout: "100ms" },
        },
      },
      slow: {
        ...program(),
        enabled: false,
        hooks: { before_start: `trap 'echo asked > slow.order; exit' TERM; touch waiting; ${IDLE}` },
      },
    },
  });
  const project = await Project.start(config());
  const { takeOrder, toldTo, untilHook } = helpersOf(project);
  expect(takeOrder("app")).toEqual(["before", "run"]);
  expect(project.read("app.run.json")).toBe("");
  expect(isAlive(Number(project.read("daemon")))).toBe(false);

  const first = await project.kill("app");
  const second = await project.untilReplaced(first);
  expect(takeOrder("app")).toEqual(["after", "before", "run"]);
  const crash = { run: first.run, cause: "exit", signal: "SIGKILL", lastLines: ["up"] };
  for (const word of ["after", "before", "run"]) expect(toldTo("app", word)).toMatchObject(crash);
  expect(toldTo("app", "run").afterStop).toBe("succeeded");
  expect(statSync(project.path("app.run.json")).mode & 0o777).toBe(0o600);
  expect(project.log("app")).toContain("[before_start] preparing\nup\n[after_stop] cleaning\n");

  project.write("broken", "");
  project.configure(config({ env: { VERSION: "2", API_KEY: "never-applied-key" } }));
  expect(await project.run("reload")).toMatchObject({
    code: 1,
    stderr: expect.stringContaining(
      "nothing was reloaded, because the check hook of app exited with code 1\n  | bad 2 ${API_KEY}",
    ),
  });
  await expect(project.supervisor.restartChild({ path: "/" })).rejects.toMatchObject({
    reason: "CHECK_FAILED",
  });
  expect((await project.child("app")).pid).toBe(second.pid);
  expect(await project.ok("why", "app")).toMatch(/ran its check hook, which exited with code 1\n +\| bad/);
  for (const name of ["broken", "app.order", "copies.order"]) rmSync(project.path(name));
  await project.supervisor.reload({});
  expect(takeOrder("app")).toEqual(["check", "after", "before", "run"]);
  expect(toldTo("app", "after")).toMatchObject({ run: second.run, cause: "command", signal: "SIGTERM" });

  await project.supervisor.restartChild({ path: "copies", rolling: true });
  expect(takeOrder("copies")).toEqual(["check"]);
  expect(toldTo("copies.2", "run").cause).toBe("command");

  const { outcome } = await project.supervisor.startChild({ path: "refused" });
  expect(outcome.failures).toMatchObject([
    { text: "could not start: its before_start hook exited with code 7", lastLines: ["no disk"] },
  ]);
  expect((await project.supervisor.explainChild({ path: "refused" })).hooks).toMatchObject([
    { hook: "before_start", succeeded: false },
    { hook: "after_stop", text: "ran its after_stop hook, which did not end within 100ms" },
  ]);
  expect(await project.metrics("supervisor")).toContain('hooks_total{hook="after_stop",outcome="failed"} 1');

  await project.supervisor.startChild({ path: "slow", noWait: true });
  expect(await untilHook("slow", "before_start")).toMatchObject({
    state: "starting",
    detail: "its before_start hook is running",
  });
  await until("the hook has set its trap", () => readdirSync(project.folder).includes("waiting"));
  await project.supervisor.stopChild({ path: "slow" });
  expect(takeOrder("slow")).toEqual(["asked"]);

  await project.supervisor.startChild({ path: "slow", noWait: true });
  await untilHook("slow", "before_start");
  await project.ok("down", "--kill");
  expect(takeOrder("app")).toEqual([]);
  expect(readdirSync(project.path(".heartwood/last-runs"))).toEqual([]);
  await project.up();
  expect(toldTo("app", "run")).toMatchObject({ cause: "command", signal: "SIGKILL", afterStop: "skipped" });
});

test("a hook that the supervisor's death cut short or kept from running is run, and never twice at once", async () => {
  /** Fails if an earlier copy of itself, or what that started, is still there. */
  const gated = (word) =>
    `flock -n $HEARTWOOD_PATH.lock sh -c '${note(word)}; ${untilFile("$HEARTWOOD_PATH.$HEARTWOOD_HOOK")}' || echo twice >> $HEARTWOOD_PATH.order`;
  const hooks = { before_start: gated("before"), after_stop: gated("after") };
  const paths = ["away", "cleaning", "preparing"];
  const project = await Project.start(
    { children: Object.fromEntries(paths.map((path) => [path, { ...program(), hooks }])) },
    Object.fromEntries(paths.map((path) => [`${path}.before_start`, ""])),
  );
  const { takeOrder, toldTo, untilHook } = helpersOf(project);
  const untilNoted = (path, ...words) =>
    until(`${path} has noted ${words}`, () => expect(project.lines(`${path}.order`)).toEqual(words) ?? true);
  for (const path of paths) takeOrder(path);
  renameSync(project.path("preparing.before_start"), project.path("preparing.after_stop"));
  await project.kill("cleaning", "SIGUSR1");
  await project.kill("preparing");
  await untilNoted("cleaning", "after");
  await untilNoted("preparing", "after", "before");
  rmSync(project.path("preparing.after_stop"));

  const away = await project.child("away");
  const { pid } = await project.supervisor.getInstance({});
  kill(pid, "SIGSTOP");
  kill(away.pid, "SIGUSR2");
  await until("the child has ended", () => !isAlive(away.pid));
  kill(pid);
  await untilNoted("away", "after");
  await untilNoted("cleaning", "after", "after");
  await untilNoted("preparing", "after", "before", "after");
  for (const path of paths) await untilHook(path, "after_stop");
  expect(toldTo("away", "after")).toMatchObject({ cause: "exit", signal: "SIGUSR2", lastLines: ["up"] });
  expect(toldTo("cleaning", "after")).toMatchObject({ cause: "exit", signal: "SIGUSR1", lastLines: ["up"] });
  expect(toldTo("preparing", "after").reason).toBe("could not start: the supervisor ended during its start");

  project.write("preparing.before_start", "");
  for (const path of paths) project.write(`${path}.after_stop`, "");
  for (const path of paths) await project.untilState(path, "running");
  expect(paths.map(takeOrder)).toEqual([
    ["after", "before", "run"],
    ["after", "after", "before", "run"],
    ["after", "before", "after", "before", "run"],
  ]);
  await project.ok("down");
  expect(paths.map(takeOrder)).toEqual([["after"], ["after"], ["after"]]);
});
