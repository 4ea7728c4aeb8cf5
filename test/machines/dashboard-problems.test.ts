import { once } from "node:events";
import { createServer } from "node:http";
import { expect, onTestFinished, test } from "vitest";
import { PoolService, TaskState } from "../../gen/heartwood/pool/v1/pool_pb.ts";
import { ProblemKind } from "../../gen/heartwood/supervisor/v1/problems_pb.ts";
import { button, card, faintTexts, openBrowser, row, shows, visit } from "../support/browser.ts";
import { Authority } from "../support/certificates.ts";
import { needProgram } from "../support/programs.ts";
import { Project } from "../support/project.ts";
import { startRedis } from "../support/redis.ts";
import { until } from "../support/until.ts";

const FRAGILE = "if test -e broken; then echo 'no API key'; exit 78; fi; exec sleep 1000";
const WORK = ["sh", "-c", "test -e mended || { echo 'rate limited' >&2; exit 1; }"];

/** Stands for a webhook and for an outside monitor. */
async function startReceiver() {
  const receiver = { status: 200 };
  const server = createServer((_, response) => response.writeHead(receiver.status).end());
  await once(server.listen(0, "127.0.0.1"), "listening");
  onTestFinished(() => server.close().closeAllConnections());
  return Object.assign(receiver, { url: `http://127.0.0.1:${server.address().port}` });
}

async function open(context, project, origin, options) {
  const profile = await openBrowser(context, origin, options);
  const page = await profile.newPage();
  page.on("dialog", (dialog) => dialog.accept());
  /** Waits until the Overview lists what `check` does, in its order, and that is these kinds. */
  const agrees = (...kinds) =>
    until(`the Overview lists ${kinds.join(", ") || "nothing"}`, async () => {
      const { problems } = await project.supervisor.listProblems({});
      const wanted = problems.map(
        ({ kind, path }) => `${ProblemKind[kind].toLowerCase().replaceAll("_", " ")} ${path}`,
      );
      const list = card(page, "Needs attention");
      const items = await list
        .getByRole("listitem")
        .evaluateAll((all) =>
          all.map(
            (item) =>
              `${item.querySelector(".badge").textContent} ${item.querySelector(".path").textContent}`,
          ),
        );
      expect(items).toEqual(wanted);
      expect([...new Set(problems.map(({ kind }) => ProblemKind[kind].toLowerCase()))]).toEqual(kinds);
      expect((await list.textContent()).includes("Nothing is wrong")).toBe(kinds.length === 0);
      return true;
    });
  return { page, agrees };
}

test("the Overview lists what check does, actions say what came of them, and a pool's tasks are dealt with", async (context) => {
  needProgram(context, "chromium");
  const pool = { exec: WORK, min_workers: 0, max_workers: 1, max_attempts: 1 };
  const config = {
    children: {
      fleet: { children: { agent: { command: FRAGILE, replicas: 10, restart: { fatal_exit_codes: [78] } } } },
      stubborn: {
        command: "trap '' TERM; echo on; sleep 1000",
        ready: { log: "on" },
        stop: { timeout: "200ms" },
      },
      server: { command: "sleep 1000", depends_on: ["stubborn"] },
      probed: {
        command: "sleep 1000",
        health: { command: "test ! -e broken", interval: "300ms", failures: 1000 },
      },
      off: { command: "true", enabled: false },
    },
    worker_pools: { work: pool, old: {} },
    // With `yearly`, pings are known to get through by the time that `late` is added.
    jobs: { slow: { command: "sleep 1000", timeout: "300ms" }, yearly: { schedule: "0 0 1 7 *" } },
  };
  const project = await Project.start(config);
  const pools = project.client("pool-manager", PoolService);
  const origin = `http://${project.address("gateway", "http")}`;
  const { page, agrees } = await open(context, project, origin);
  // This browser's clock is three days behind.
  await page.clock.setSystemTime(Date.now() - 3 * 86_400_000);
  await page.goto(`${origin}/#token=${project.token}`);
  await agrees();

  const submit = (pool, ...names) =>
    pools.submitTasks({
      pool,
      tasks: names.map((name) => ({
        name,
        payload: { kind: { case: "json", value: '{"id":12345678901234567891}' } },
      })),
    });
  const { ids } = await submit("work", "a", "a", "b", "c");
  await submit("old", "left");
  project.write("broken", "");
  await project.supervisor.signalChild({ path: "fleet", signal: "KILL" });
  const late = { schedule: "* * * * * *", grace: "500ms" };
  project.configure({ ...config, worker_pools: { work: pool }, jobs: { ...config.jobs, late } });
  await project.supervisor.reload({});
  await agrees("parked", "dead_tasks", "stranded_tasks", "job_overdue", "degraded");
  await shows(page.getByRole("banner"), "14 problems");
  await shows(row(page, "fleet").and(page.locator(":has(.badge.bad)")), "failed");
  await shows(row(page, "pools").and(page.locator(":has(.badge.bad)")), "failing");
  await shows(row(page, "off").and(page.locator(":has(.badge.idle)")), "stopped");
  await row(page, "pools/old").waitFor({ state: "detached" });
  await visit(page, "Jobs");
  await shows(card(page, "late").locator("header"), "job overdue");
  expect(await card(page, "late").textContent()).not.toContain("Last ended");
  await project.supervisor.stopChild({ path: "jobs/late" });
  await visit(page, "Overview");
  await row(page, "probed").click();
  await shows(card(page, "Problems"), "probed is degraded: its command exited with code 1");

  // A forced kill, a refusal and a failed start.
  const alert = page.getByRole("alert");
  await row(page, "stubborn").click();
  await shows(page.getByRole("heading", { level: 1 }), "stubborn");
  await button(page, "Stop").click();
  await shows(alert, /1 run had to be killed.*had not stopped within its timeout/);
  await page.goto(`${origin}/#/child/server`);
  await shows(page.getByRole("heading", { level: 1 }), "server");
  await button(page, "Restart").click();
  await shows(alert, /The restart was refused: server was left running/);
  await page.goto(`${origin}/#/child/fleet/agent.1`);
  await shows(page.getByRole("heading", { level: 1 }), "agent.1");
  await button(page, "Start").click();
  await shows(alert, /The start failed.*exited with code 78.*no API key/);
  expect(await faintTexts(page)).toEqual([]);
  await button(page, "Stop").click();
  await shows(page.getByRole("status"), "Stopped fleet/agent.1.");
  expect(await alert.count()).toBe(0);

  await project.supervisor.runJob({ name: "slow", wait: true });
  await visit(page, "Timeline");
  await shows(card(page, "Events"), /timed outjobs\/slow ran past its timeout/);
  await shows(card(page, "Events"), /stoppedfleet\/agent\.1 is no longer to be tried again/);
  await card(page, "Events")
    .getByRole("listitem")
    .filter({ hasText: "dead taskpools/work c:" })
    .getByRole("link", { name: "Task", exact: true })
    .click();

  // The tasks: read one, discard it, and then retry by name and all that is left.
  const tasks = card(page, "Tasks");
  await shows(card(page, `Task ${ids[3]}`), /rate limited.*"id": 12345678901234567891/s);
  await button(tasks.getByRole("listitem").last(), "Discard").click();
  await shows(page.getByRole("status"), "The task c is discarded.");
  project.write("mended", "");
  await tasks.getByRole("searchbox", { name: "Only the name" }).fill("a");
  await until("two are listed", async () => (await tasks.getByRole("listitem").count()) === 2);
  await button(tasks, "Retry all").click();
  await shows(page.getByRole("status"), "2 tasks were queued again.");
  await tasks.getByRole("searchbox", { name: "Only the name" }).fill("");
  await button(
    tasks.getByRole("listitem").filter({ has: page.getByText("b", { exact: true }) }),
    "Retry",
  ).dblclick();
  await button(tasks, "succeeded 3").waitFor();

  await visit(page, "Pools");
  await shows(card(page, "old"), /stranded tasksremoved.*Stranded1/);
  await card(page, "old").getByRole("link", { name: "Tasks" }).click();
  await button(tasks, "Move all to").click();
  await shows(page.getByRole("status"), "1 task was moved.");
  await until(
    "it has run",
    async () => (await pools.listTasks({ pool: "work", state: TaskState.SUCCEEDED })).tasks.length === 4,
  );

  await visit(page, "Incidents");
  await shows(
    page.getByRole("article", { name: "fleet/agent.1 parked" }),
    /resolved by a person.*no API key/s,
  );
  await shows(
    page.getByRole("article", { name: "fleet/agent.2 parked" }),
    /open.*Opened\d\d:\d\d:\d\dOpen for(\dm )?\d+s/s,
  );
  await shows(
    page.getByRole("article", { name: "pools/work dead tasks" }),
    /(recovered|by a person).*Dead tasks4/s,
  );

  await project.supervisor.stopChild({ path: "fleet", morePaths: ["probed", "jobs/slow"] });
  await visit(page, "Overview");
  await agrees();

  // An answer that only fails to come ends the all-clear too.
  await page.route(/SyncChildren/, () => {});
  await shows(card(page, "Needs attention"), "What is wrong now cannot be read");
  await shows(page.getByRole("banner"), "State unknown");
  expect(await page.getByText("Nothing is wrong").count()).toBe(0);
});

test("under TLS, it tells of a failing sink, deadman_url and Redis, which no event announces, and of their end", async (context) => {
  needProgram(context, "chromium");
  const [redis, receiver] = await Promise.all([startRedis(context), startReceiver()]);
  const { cert, key, ca } = new Authority(context).issue();
  const project = await Project.create({
    api: { tls: { cert, key, ca } },
    worker_pools: { shared: { queue: redis.url } },
    jobs: { fails: { command: "exit 1" } },
    incidents: { sinks: [{ webhook: `${receiver.url}/hook` }] },
    deadman_url: `${receiver.url}/ping`,
    heartbeat: { check_interval: "500ms" },
  });
  project.tls = { cert, key, ca };
  await project.up();
  const origin = `https://127.0.0.1:${project.port}`;
  const clientCertificates = [{ origin, certPath: cert, keyPath: key }];
  const { page, agrees } = await open(context, project, origin, {
    ignoreHTTPSErrors: true,
    clientCertificates,
  });
  await page.goto(`${origin}/#token=${project.token}`);
  await agrees();

  receiver.status = 503;
  await redis.stop();
  await project.supervisor.runJob({ name: "fails", wait: true });
  await agrees("pool_failing", "sink_failing", "job_failed");
  await shows(card(page, "Needs attention"), /incidents\.sinks\[0\] takes no deliveries/);
  await shows(card(page, "Needs attention"), "deadman_url");
  await page.goto(`${origin}/#/pools/shared`);
  await shows(card(page, "shared"), "pool failing");
  await shows(page.getByRole("alert"), "Cannot read the tasks");

  receiver.status = 200;
  await redis.start();
  await project.supervisor.stopChild({ path: "jobs/fails" });
  await shows(card(page, "Tasks"), "No task is queued");
  await visit(page, "Overview");
  await agrees();
  expect(await page.getByRole("alert").count()).toBe(0);
});

test("a pool shows its breaker and rate, a task its group and checkpoint, tasks can be cancelled, and spending reset", async (context) => {
  needProgram(context, "chromium");
  const script = `[ "$HEARTWOOD_TASK" = bad ] && exit 1; echo '{"page": 7}' > "$HEARTWOOD_TASK_SAVE"; exec sleep 1000`;
  const pool = { exec: ["sh", "-c", script], min_workers: 0, max_workers: 1 };
  const project = await Project.start({
    worker_pools: {
      work: { ...pool, rate: { max: 1, per: "1h" } },
      down: { ...pool, breaker: { failures: 1 }, spend: { usd: { max: 20, per: "1d" } } },
    },
  });
  const pools = project.client("pool-manager", PoolService);
  const tasks = ["first", "a", "a", "b"].map((group) => ({ name: "read", group }));
  const { ids } = await pools.submitTasks({ pool: "work", tasks });
  await pools.submitTasks({ pool: "down", tasks: [{ name: "bad" }] });
  const origin = `http://${project.address("gateway", "http")}`;
  const { page } = await open(context, project, origin);
  await page.goto(`${origin}/#token=${project.token}`);
  await visit(page, "Pools");
  await shows(card(page, "down"), /its breaker is open.*Breakeropen/s);
  await shows(card(page, "work"), /BreakerclosedRate1 in 1h, reached/);

  await page.goto(`${origin}/#/pools/work?state=running&task=${ids[0]}`);
  await shows(card(page, `Task ${ids[0]}`), /Groupfirst.*Checkpoint.*"page": 7/s);
  const list = card(page, "Tasks");
  await button(list.getByRole("listitem"), "Cancel").click();
  await shows(page.getByRole("status"), "The task read is cancelled.");
  await button(list, "queued 3").click();
  await list.getByRole("searchbox", { name: "Only the group" }).fill("a");
  await until("two are listed", async () => (await list.getByRole("listitem").count()) === 2);
  await button(list, "Cancel all").click();
  await shows(page.getByRole("status"), "2 tasks were cancelled.");
  expect((await pools.listTasks({ pool: "work", state: TaskState.QUEUED })).tasks).toMatchObject([
    { group: "b" },
  ]);

  await project.supervisor.reportSpend({ path: "pools/down", meter: "usd", amount: 21.5 });
  await visit(page, "Overview");
  await shows(card(page, "Spending"), /21.5 of 20 usd in 1d, and rests until .*limit reached/);
  await card(page, "Spending").getByRole("link", { name: "pools/down" }).click();
  await button(card(page, "Spending"), "Reset").click();
  await shows(card(page, "Spending"), / 0 of 20 usd in 1dwithin its limit/);
});
