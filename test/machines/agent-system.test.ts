// It starts some 35 Node.js processes.
import { cpSync, readdirSync, rmSync, symlinkSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { userPids } from "../support/children.ts";
import { Project, ROOT } from "../support/project.ts";
import { until } from "../support/until.ts";
import { incidentsOf, openIncidents, sweep, untilIncidents, untilVerdicts } from "../support/verdicts.ts";

const LOOP = "agent/agent_loop_15";
const GMAIL = "service/gmail_service";

test("the agent system works, and a break in each class gets the right verdict, restart and incident", async () => {
  const project = await Project.create();
  const example = join(ROOT, "examples", "agent-system");
  for (const name of ["heartwood.yaml", "programs", "tasks"])
    cpSync(join(example, name), project.path(name), { recursive: true });
  const sdk = "node_modules/@modelcontextprotocol";
  symlinkSync(join(ROOT, sdk), project.path(sdk), "junction");
  project.write("package.json", '{"type": "module"}');
  // Only the clocks differ from the example's: three silences would otherwise take half a minute.
  const hurried = project
    .read("heartwood.yaml")
    .replace("agent_loop_15: *loop", "agent_loop_15: { <<: *loop, heartbeat: { timeout: 4s } }")
    .replace("*/20 * * * * *", "*/5 * * * * *");
  project.configure(hurried);
  await project.up();

  const send = async (...words) => JSON.parse(await project.ok("send", ...words));
  await until(
    "every loop has a plan",
    async () => Object.keys(await send("agent/state_manager", "recall")).length === 15,
  );
  await untilVerdicts(project, { "jobs/digest": "scheduled ok", "jobs/reindex": "triggered idle" });
  expect(await project.ok("job", "run", "reindex", "--wait")).toMatch(/reindex\.js: \d+ words/);
  expect(Object.values(await sweep(project)).filter((verdict) => /failing/.test(verdict))).toEqual([]);
  expect(await openIncidents(project)).toEqual([]);

  const programs = async () =>
    Object.entries(userPids(await project.children())).filter(([path]) => !path.startsWith("jobs/"));
  const before = new Map(await programs());
  const replaced = async () =>
    (await programs()).filter(([path, pid]) => before.get(path) !== pid).map(([path]) => path);
  expect(before.size).toBe(26);

  const broken = ["agent_loop_15", "digest", "reindex", "gmail_service.poller"];
  for (const name of broken) project.write(`broken/${name}`, "");
  expect((await sweep(project))["jobs/reindex"]).toBe("triggered ok");
  expect((await project.run("job", "run", "reindex", "--wait")).code).toBe(1);
  await untilVerdicts(project, {
    [LOOP]: "ongoing failing FATAL",
    "jobs/digest": "scheduled failing",
    "jobs/reindex": "triggered failing",
    [`${GMAIL} > poller`]: "embedded failing",
    [`${GMAIL} > session`]: "embedded ok",
    [GMAIL]: "ongoing warning WARNING",
  });
  await untilIncidents(project, [
    `component_failed ${GMAIL}`,
    "job_failed jobs/digest",
    "job_failed jobs/reindex",
    `parked ${LOOP}`,
  ]);
  expect(await incidentsOf(project, LOOP)).toMatchObject([
    {
      owner: "team-agents",
      cause: expect.stringContaining("went silent 3 times"),
      lastLines: expect.arrayContaining(["waiting for an answer that will never come"]),
    },
  ]);
  // The loop took those after it along, and the component was restarted inside its process.
  await project.untilState("agent/state_manager", "running");
  expect(await replaced()).toEqual(["agent/cron_scheduler", "agent/state_manager"]);
  expect((await project.child(LOOP)).restarts).toBe(2);
  expect(project.log(GMAIL)).toContain("poller has stopped\npoller has started");
  expect(project.log(GMAIL)).not.toContain("session has stopped");

  for (const name of broken) rmSync(project.path(`broken/${name}`));
  await project.ok("start", LOOP);
  await project.ok("job", "run", "reindex", "--wait");
  await untilIncidents(project, []);
  const tickets = () =>
    readdirSync(project.path("data/tickets")).map((name) => project.read(`data/tickets/${name}`));
  const headings = () => tickets().map((text) => text.match(/^\S+, for .*/gm)?.at(-1));
  await until(
    "the fixers have closed a ticket for each",
    () => headings().filter((line) => line?.endsWith(": resolved")).length === 4,
  );
  expect(tickets().find((text) => text.startsWith(LOOP))).toMatch(
    /<data-\w+>.*waiting for an answer that will never come/s,
  );
  expect(headings().sort()).toEqual([
    `${LOOP}, for team-agents: resolved`,
    "jobs/digest, for team-agents: resolved",
    "jobs/reindex, for team-core: resolved",
    `${GMAIL}, for team-services: resolved`,
  ]);

  // The other two strategies.
  for (const [path, pid] of await programs()) before.set(path, pid);
  await project.untilReplaced(await project.kill("core/user_manager"));
  await project.kill("service/tts_service");
  await project.untilReplaced({ path: "service/twilio_service", pid: before.get("service/twilio_service") });
  const services = [...before.keys()].filter((path) => path.startsWith("service/"));
  expect(await replaced()).toEqual(["core/user_manager", ...services]);

  // A rest and a self-restart take no later sibling along.
  const sibling = await project.child(LOOP);
  for (const name of ["agent_loop_2.quota", "agent_loop_3.rewrite"]) project.write(`broken/${name}`, "");
  await project.untilState("agent/agent_loop_2", "resting");
  await until("the note is read", () =>
    project.log("agent/agent_loop_3").includes("my last run says: I rewrote myself"),
  );
  expect((await project.child(LOOP)).pid).toBe(sibling.pid);

  project.write("broken/agent_loop_1.spend", "");
  await project.untilState("agent", "resting");
  await untilIncidents(project, ["spend_limit agent", "spend_warning agent"]);
  expect(await project.ok("spend")).toMatch(/pools\/agent_loops +tokens +[\d,]+ +2,000,000 +1h/);
}, 240_000);
