import { renameSync } from "node:fs";
import { expect, test } from "vitest";
import { RestartService } from "../../gen/heartwood/restart/v1/restart_pb.ts";
import { button, card, faintTexts, openBrowser, shows, visit } from "../support/browser.ts";
import { CHAT_SERVICES, chatService } from "../support/chat.ts";
import { kill } from "../support/processes.ts";
import { needProgram } from "../support/programs.ts";
import { Project } from "../support/project.ts";
import { until } from "../support/until.ts";
import { receiver } from "../support/webhook.ts";

const DEPENDENTS = ["api", "billing", "mailer", "search", "web"];
const NO_RESTART = { max_restarts: 0, recovery_timeout: "never" };
/** Runs until the file exists. */
const failsOn = (file, output) => `until test -e ${file}; do sleep 0.2; done; printf '${output}\\n'; exit 1`;

test("a database with five dependents goes down: one message to each chat, and each incident once to the rest", async () => {
  const chats = await Promise.all(CHAT_SERVICES.map(chatService));
  const project = await Project.create();
  const hook = await receiver(project.port + 20);
  const dependent = { command: failsOn("refused", "connect ECONNREFUSED"), depends_on: ["db"] };
  project.configure({
    restart: NO_RESTART,
    children: {
      db: {
        command: failsOn("full", "checkpoint starting\\nPANIC: no space left <!channel> @everyone"),
        owner: "team-db",
      },
      ...Object.fromEntries(DEPENDENTS.map((name) => [name, dependent])),
    },
    incidents: {
      sinks: [
        ...chats.map(({ sink }) => sink),
        { webhook: `http://127.0.0.1:${project.port + 20}/a-secret-hook` },
        { command: "cat >> paged", owners: ["team-db"] },
      ],
    },
  });
  await project.up();
  const restarts = project.client("restart-manager", RestartService);
  const printed = [];
  const ok = async (...args) => printed[printed.push(await project.ok(...args)) - 1];
  const untilPrints = (text, ...args) =>
    until(`${args[0]} prints ${text}`, async () => (await ok(...args)).match(text));
  const paged = () => project.lines("paged").map((line) => JSON.parse(line));
  /** Waits until each chat has one more message, and returns those. */
  const nextMessages = async () => {
    await until("each chat has a message", () => chats.every(({ messages }) => messages.length > 0));
    return chats.flatMap(({ messages }) => messages.splice(0).map(({ text }) => text));
  };

  expect((await ok("sinks", "--test")).match(/delivered/g)).toHaveLength(6);
  expect(await nextMessages()).toEqual(Array(4).fill(expect.stringContaining("Test from Heartwood")));

  project.write("full", "");
  await until("the webhook has the database's incident", () => hook.story().includes("opened db"));
  project.write("refused", "");
  const alerts = await nextMessages();
  expect(alerts).toHaveLength(4);
  for (const text of alerts) {
    expect(text).toMatch(/^\**db is down.*db exited with code 1.*PANIC: no space left.*heartwood why db/s);
    // On a slow machine some fail after the message, which then lists them as needing the database.
    for (const name of DEPENDENTS) expect(text).toContain(name);
  }
  await until("the webhook has every incident", () => hook.story().length === 7);
  await untilPrints("Likely cause: the incident of db", "why", "web");

  expect(await ok("ack", "db", "--note", "adding a disk")).toBe("db: acknowledged (parked)\n");
  expect(await ok("mute", "/", "--for", "2h", "--note", "repairs")).toMatch(
    /^Everything is muted until .*: repairs/,
  );
  expect(await project.run("mute", "bd", "--for", "2h")).toMatchObject({
    code: 1,
    stderr: expect.stringContaining("bd"),
  });
  await until("nothing waits", async () =>
    (await restarts.listSinks({})).sinks.every(({ waiting }) => waiting === 0),
  );
  await project.untilReplaced(await project.kill("system/restart-manager"));
  await untilPrints("Everything is muted until", "status");
  await untilPrints('"note": "repairs"', "status", "db", "--json");
  await untilPrints(/Acknowledged at .*: adding a disk/, "why", "db");
  const checked = await project.run("check");
  expect([checked.code, checked.stdout.match(/^ {2}parked/gm)?.length]).toEqual([1, 6]);
  const metrics = await project.metrics("restart-manager");
  for (const line of ["mutes 1", "incidents_muted 6", "incidents_unacknowledged 5"])
    expect(metrics).toContain(`\nheartwood_${line}\n`);

  await ok("stop", "db", ...DEPENDENTS);
  await until("all are resolved", async () =>
    (await restarts.listIncidents({})).incidents.every(({ resolveTime }) => resolveTime),
  );
  expect([hook.story().length, ...chats.flatMap(({ messages }) => messages)]).toEqual([7]);
  await ok("unmute", "/");
  const resolutions = await nextMessages();
  expect(resolutions).toEqual(Array(4).fill(expect.stringMatching(/^\**Resolved by hand: db/)));
  await until("the rest have the resolutions", () => hook.story().length === 13 && paged().length === 3);
  const each = (event) => ["db", ...DEPENDENTS].map((path) => `${event} ${path}`);
  expect(hook.story().sort()).toEqual(
    [...each("opened"), ...each("resolved"), "test system/restart-manager"].sort(),
  );
  expect(paged().map(({ event }) => event)).toEqual(["test", "opened", "resolved"]);
  expect(chats.flatMap(({ faults }) => faults)).toEqual([]);

  chats[3].answers.push([400, {}, `Bad Request: chat not found for ${chats[3].target.token}`]);
  const failed = await project.run("sinks", "--test");
  expect(failed.code).toBe(1);
  expect(failed.stdout).toMatch(/^3 +telegram +failed: it answered with status 400 \(chat not found\)$/m);
  expect(await ok("sinks")).toMatch(/telegram.*failing: .*\n.*\n5 +command +team-db +0 .* ok/);
  const logs = ["restart-manager", "supervisor"].map((name) => project.log(`system/${name}`));
  expect([printed, failed.stdout, metrics, logs, await ok("sinks", "--json")].join()).not.toContain(
    "a-secret",
  );
});

test("the dashboard acknowledges, mutes, unmutes and tests the sinks, once each, and says what came of it", async (context) => {
  needProgram(context, "chromium");
  const project = await Project.start({
    restart: NO_RESTART,
    children: {
      web: { command: failsOn("broken", "connect ECONNREFUSED") },
      db: { command: failsOn("broken", "PANIC: no space left"), owner: "team-db" },
      api: { command: failsOn("broken", "connect ECONNREFUSED"), depends_on: ["db"] },
    },
    incidents: { sinks: [{ command: "test ! -e no-pager || { echo the pager is off; exit 1; }" }] },
  });
  project.write("broken", "");
  const restarts = project.client("restart-manager", RestartService);
  const origin = `http://${project.address("gateway", "http")}`;
  const page = await (await openBrowser(context, origin)).newPage();
  const calls = [];
  page.on("request", (request) =>
    calls.push(...(request.url().match(/\b(Acknowledge|Create|Delete|Test)[A-Z]\w+$/) ?? []).slice(0, 1)),
  );
  await page.goto(`${origin}/#token=${project.token}`);
  await visit(page, "Incidents");
  const incident = (name) => page.getByRole("article", { name });
  const [db, muted] = [incident("db parked"), card(page, "Muted")];
  await shows(incident("api parked"), "Likely cause");
  await incident("web parked").waitFor();

  await db.getByLabel("Note").fill("<b>adding a disk</b>");
  await button(db, "Acknowledge").dblclick();
  await shows(db, "Note: <b>adding a disk</b>");
  await db.getByLabel("How long to mute").selectOption("8 hours");
  await button(db, "Mute").dblclick();
  await shows(muted, "adding a disk");
  await shows(db, "Muted until");
  const [{ path, startTime, endTime }] = (await restarts.listMutes({})).mutes;
  expect([path, endTime.seconds - startTime.seconds]).toEqual(["db", 8n * 3600n]);
  expect((await restarts.listIncidents({})).incidents.filter((each) => each.acknowledgeTime)).toMatchObject([
    { path: "db" },
  ]);
  await shows(page.locator(".summary"), "3 problems");

  project.write("no-pager", "");
  await button(page, "Send a test").dblclick();
  await shows(
    card(page, "Sinks").getByRole("alert"),
    "command (sink 0): its command exited with code 1: the pager is off",
  );
  for (const colorScheme of ["dark", "light"]) {
    await page.emulateMedia({ colorScheme });
    expect(await faintTexts(page)).toEqual([]);
  }

  await visit(page, "Overview");
  await shows(card(page, "Needs attention"), "db exited with code 1");
  await button(muted, "Unmute").dblclick();
  await muted.waitFor({ state: "detached" });
  expect((await restarts.listMutes({})).mutes).toEqual([]);
  expect(calls).toEqual(["AcknowledgeIncidents", "CreateMute", "TestSinks", "DeleteMute"]);

  await visit(page, "Incidents");
  await page.route("**/CreateMute", (route) => route.abort());
  await button(db, "Mute").click();
  await shows(db.getByRole("alert"), "The mute was not confirmed");
});

test("the supervisor and the launcher reach a chat and a command when the restart-manager cannot", async () => {
  const lose = async (service) => {
    const ntfy = await chatService("ntfy");
    const project = await Project.create({
      children: { quiet: { command: "sleep 600" } },
      incidents: { sinks: [ntfy.sink, { command: "cat >> paged" }] },
    });
    await project.install("own")("up", "-d", "--port", String(project.port));
    const children = await project.children();
    const [program, aside] = [`own/dist/${service}.js`, "aside"].map((name) => project.path(name));
    const both = (title, event) =>
      until(
        `both sinks have "${title}"`,
        () => {
          const paged = project.lines("paged").map((line) => JSON.parse(line));
          const isPaged = paged.some(
            (each) => each.event === event && each.incident.path === `system/${service}`,
          );
          return isPaged && ntfy.titles().some((each) => each.startsWith(title));
        },
        90_000,
      );
    renameSync(program, aside);
    for (const name of new Set([service, "restart-manager"])) kill(children[`system/${name}`].pid);
    await both(`system/${service} is down`, "opened");
    renameSync(aside, program);
    await both(`Resolved: system/${service}`, "resolved");
  };
  await Promise.all([lose("restart-manager"), lose("supervisor")]);
});
