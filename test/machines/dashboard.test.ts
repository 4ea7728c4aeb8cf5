import { appendFileSync, statSync } from "node:fs";
import { fileURLToPath } from "node:url";
import { expect, test } from "vitest";
import { button, card, faintTexts, openBrowser, row, shows, visit } from "../support/browser.ts";
import { kill } from "../support/processes.ts";
import { needProgram } from "../support/programs.ts";
import { Project } from "../support/project.ts";
import { until } from "../support/until.ts";

const MARKUP = `<img src=x onerror="document.title='run'"><script>document.title='run'</script>`;

const HOST = `
import { supervised } from "heartwood";
const part = { name: "poller", supervised: true, start() {}, stop() {}, health: () => true };
await supervised({ components: [{ ...part, description: ${JSON.stringify(MARKUP)} }] });
setInterval(() => {}, 1000);`;

const CONFIG = {
  children: {
    app: {
      strategy: "rest_for_one",
      children: { db: { command: "sleep 1000" }, web: { command: "tail -n +1 -f said.txt" } },
    },
    broken: { command: "cat said.txt; exit 78", restart: { fatal_exit_codes: [78] }, owner: "team-a" },
    host: { command: [process.execPath, "--input-type=module", "-e", HOST], heartbeat: true },
  },
  worker_pools: { outside: {} },
  jobs: { report: { command: "cat said.txt; exit 3", schedule: "0 0 29 2 *", timezone: "Europe/Paris" } },
  heartbeat: { check_interval: "500ms" },
};

/** These wait for ever, so they fill the tree without costing a process each. */
const CROWD = {
  gate: { command: "true", enabled: false },
  crowd: { children: { idle: { command: "true", replicas: 1000, depends_on: ["gate"] } } },
};

async function rig(context, more = {}) {
  needProgram(context, "chromium");
  const project = await Project.start(
    { ...CONFIG, children: { ...CONFIG.children, ...more } },
    {
      "said.txt": `\x1b[31mred\x1b[0m \x07 ${MARKUP}\n`,
      "browser.sh": '#!/bin/sh\necho "$@" >> opened.txt\n',
    },
  );
  project.env.BROWSER = project.path("browser.sh");
  const origin = `http://${project.address("gateway", "http")}`;
  const profile = await openBrowser(context, origin);
  return { project, origin, profile, page: await profile.newPage() };
}

const say = (project, line) => appendFileSync(project.path("said.txt"), `${line}\n`);

test("an admin watches the tree, reads why, controls children, and rides out an outage", async (context) => {
  const echo = { command: "printf '\\033[38;2;200;150;100mhello\\033[0m\\n'; exec tr a-z A-Z", tty: true };
  const { project, origin, profile, page } = await rig(context, { echo });

  // The browser is handed a private file, and the token ends up in no argument, request URL or address bar.
  const link = (await project.ok("dashboard")).trim();
  const token = link.replace(`${origin}/#token=`, "");
  const opened = await until("a browser is started", () => project.lines("opened.txt")[0]);
  expect(opened).not.toContain(token);
  expect(statSync(fileURLToPath(opened)).mode & 0o777).toBe(0o600);
  const sent = [];
  profile.on("request", (request) => sent.push(request.url().split("#")[0], request.headers().referer ?? ""));
  await page.goto(opened, { waitUntil: "commit" });
  await shows(row(page, "app"), /rest_for_one.*running/);
  expect(page.url()).toBe(`${origin}/#/`);
  await page.reload();
  await shows(card(page, "Needs attention"), /parked.*broken exited with code 78/);

  // A terminal's script is loaded only for its page. It has its colours and its font, and takes keys only when asked to.
  expect(sent.join()).not.toContain("xterm");
  await row(page, "echo").click();
  const screen = card(page, "Terminal");
  await shows(screen, "hello");
  expect(
    await screen
      .getByText("hello")
      .evaluate((box) => [getComputedStyle(box).color, getComputedStyle(box).display]),
  ).toEqual(["rgb(215, 135, 95)", "inline-block"]);
  await screen.locator(".xterm-screen").click();
  await page.keyboard.type("astray");
  await button(screen, "Type").click();
  await screen.locator(".typing .focus").waitFor();
  await page.keyboard.type("a/b\n");
  await shows(screen, "A/B");
  await page.keyboard.press("Control+]");
  await button(screen, "Type").waitFor();
  expect(project.log("echo")).toBe("hello\na/b\nA/B\n");

  // Output is live, and is only ever text.
  await row(page, "app/web").click();
  const output = page.getByRole("log");
  await shows(output, `red \\x07 ${MARKUP}`);
  await button(page, "Pause").click();
  say(project, "later");
  await until("the line is logged", () => project.log("app/web").includes("later"));
  expect(await output.textContent()).not.toContain("later");
  await button(page, "Follow").click();
  await shows(output, "later");

  await project.kill("app/db");
  await shows(card(page, "Why").getByRole("listitem").first(), "app/db was killed by SIGKILL");
  await card(page, "Restarts").getByRole("img", { name: "0 failures, 1 restart" }).waitFor();

  await button(page, "Stop").click();
  await shows(row(page, "app/web"), "stopped");
  expect((await project.child("app/web")).state).toBe("stopped");
  await button(page, "Start").click();
  const web = await project.untilState("app/web", "running");
  // However it is clicked, it runs once.
  const restarts = [];
  page.on("request", (request) => /RestartChild|RunJob/.test(request.url()) && restarts.push(request.url()));
  await button(page, "Restart").dblclick();
  await shows(page.getByRole("status"), "Restarted app/web.");
  await project.untilReplaced(web);
  expect(restarts).toHaveLength(1);

  await visit(page, "Timeline");
  await card(page, "Restarts").getByRole("img", { name: "1 failure, 1 restart" }).waitFor();
  await shows(card(page, "Events"), "app/web restarted because its sibling app/db was killed by SIGKILL");
  await shows(card(page, "Events"), /incidentbroken \(parked\)/);
  await card(page, "Events")
    .getByText(/routine events of/)
    .first()
    .waitFor();
  expect(await card(page, "Events").textContent()).not.toContain("app/db started because");

  await project.ok("task", "submit", "outside", "work");
  await visit(page, "Pools");
  await shows(card(page, "outside"), /Queued1Delayed0/);

  await visit(page, /^Incidents ?1$/);
  const incident = page.getByRole("article", { name: "broken" });
  await shows(incident, /open.*code 78.*team-a/s);
  await shows(incident, MARKUP);
  expect(await page.locator("main img, main script").count()).toBe(0);

  await visit(page, "Jobs");
  await shows(card(page, "report"), /never ran.*0 0 29 2 \*.*Europe\/Paris.*Next dueFeb 2/s);
  await button(page, "Run now").dblclick();
  await shows(page.getByRole("alert"), /The run did not succeed.*exited with code 3/);
  expect(restarts).toHaveLength(2);
  const run = card(page, "report").locator(".runs").getByRole("listitem");
  await shows(run, /failed.*\dm?s.*exited with code 3/s);
  await run.getByText("last lines").click();
  await run.getByText(MARKUP).waitFor();

  await visit(page, "Verdicts");
  await shows(page.getByRole("main"), /Last sweep\d+s ago/);
  await shows(
    card(page, "Warning or failing at the last sweep"),
    /failingjobs\/report scheduled it exited with code 3/,
  );
  await shows(card(page, "embedded"), "1 ok");
  await page.goto(`${origin}/#/child/jobs/report`);
  await shows(card(page, "Runs"), "exited with code 3");
  await button(page, "Run now").waitFor();
  expect(await page.locator(".controls button").allTextContents()).toEqual([
    "Run now",
    "Start",
    "Stop",
    "Mute",
  ]);
  await page.goto(`${origin}/#/child/host`);
  await shows(card(page, "Components"), MARKUP);
  await shows(page.getByRole("main"), /ClassongoingLast sweep's verdictokHeartbeatsINFO/);
  expect(await page.locator("main img, main script").count()).toBe(0);

  await visit(page, "Overview");
  await shows(card(page, "Needs attention"), "jobs/report");
  await shows(page.getByRole("figure", { name: "Memory" }), /\d [MG]B/);

  // With the supervisor kept away it says so; afterwards it shows what happened meanwhile, once.
  await row(page, "app/web").click();
  await shows(output, "later");
  const { pid, launcherPid } = await project.supervisor.getInstance({});
  kill(launcherPid, "SIGSTOP");
  kill(pid);
  await shows(
    page.getByRole("alert"),
    /Connection lost: the supervisor does not answer.*What you see is from/,
  );
  expect(await button(page, "Stop").isDisabled()).toBe(true);
  await until("the title says so", async () => (await page.title()).startsWith("State unknown · app/web"));
  await visit(page, "Jobs");
  await shows(card(page, "report"), "Europe/Paris");
  await visit(page, "Overview");
  await shows(card(page, "Needs attention"), /cannot be read.*This is the list from.*broken/);
  await row(page, "app/web").click();
  say(project, "meanwhile");
  kill(launcherPid, "SIGCONT");
  await shows(page.getByRole("status", { name: "Connection" }), "Live");
  await shows(output, "meanwhile");
  expect(await output.getByText("meanwhile").count()).toBe(1);

  // The gateway is back before any call has failed, which is told all the same.
  await page.reload();
  await card(page, "Restarts").getByRole("img").waitFor();
  const held = [];
  await page.route("**/SyncChildren", (route) => held.push(route), { times: 1 });
  await until("a call is held back", () => held.length > 0);
  await project.untilReplaced(await project.kill("system/gateway"));
  await held[0].continue();
  await shows(page.getByRole("status"), "The connection is back");
  expect(await page.getByRole("alert").count()).toBe(0);
  await project.kill("app/web");
  await card(page, "Restarts")
    .getByRole("img", { name: /^1 failure/ })
    .waitFor();

  expect(sent.length).toBeGreaterThan(10);
  expect(sent.filter((text) => text.includes(token))).toEqual([]);
});

test("a reader gets no controls, and finds one of 1,000 children by keyboard, in many tabs and on a phone", async (context) => {
  const { project, origin, profile, page } = await rig(context, CROWD);

  const response = await page.goto(`${origin}/#/pools`);
  expect(response.headers()["content-security-policy"]).toMatch(/^default-src 'none'; script-src 'self';/);
  expect((await fetch(`${origin}/dashboard/cli.js`)).status).toBe(404);
  const link = (await project.ok("dashboard", "--read-only", "--no-open")).trim();
  const token = link.split("#token=")[1];
  expect(await project.ok("dashboard", "--address", origin, "--token", token)).toBe(`${link}\n`);
  for (const [given, problem] of [
    ["nonsense", "not an admin's or a read-only token"],
    [`${token}x`, "refused the token"],
  ]) {
    await page.getByLabel("Link or token").fill(given);
    await page.keyboard.press("Enter");
    await shows(page.getByRole("alert"), problem);
  }
  // A link leads to the page that was asked for, whether it is opened or pasted.
  await page.goto(link);
  await card(page, "outside").waitFor();
  expect(page.url()).toBe(`${origin}/#/pools`);
  await button(page, "Sign out").click();
  await page.getByLabel("Link or token").fill(link);
  await page.keyboard.press("Enter");
  await shows(page.getByRole("alert"), "A link works only once");
  await page.getByLabel("Link or token").fill(await project.ok("dashboard", "--read-only", "--no-open"));
  await page.keyboard.press("Enter");
  await card(page, "outside").waitFor();

  // The worst comes first, and replicas have a row of their own.
  await visit(page, "Overview");
  await shows(page.getByRole("treeitem").first(), /brokenparked/);
  await shows(row(page, "crowd/idle"), "×1,000");
  await button(page, "Child").click();
  await shows(page.getByRole("treeitem").first(), "app");
  await page.getByRole("searchbox").fill("parked");
  await row(page, "app").waitFor({ state: "detached" });
  await page.reload();
  await row(page, "broken").waitFor();
  expect(await page.getByRole("treeitem").count()).toBe(1);
  await page.getByRole("searchbox").fill("idle.");
  await shows(row(page, "crowd/idle.1"), "waiting");
  expect(await page.getByRole("treeitem").count()).toBeLessThan(100);
  await page.getByRole("searchbox").fill("");
  await row(page, "app").waitFor();

  // Once it has the tree, the page is sent only what changes.
  const sync = await page.waitForResponse(/SyncChildren/);
  expect((await sync.body()).length).toBeLessThan(5000);

  const press = async (...keys) => {
    for (const key of keys) await page.keyboard.press(key);
  };
  await row(page, "app").click();
  await shows(page.getByRole("heading", { level: 1 }), "app");
  await page.getByRole("tree").focus();
  await press("ArrowLeft");
  await row(page, "app/db").waitFor({ state: "detached" });
  await press("End", "Enter");
  await shows(page.getByRole("heading", { level: 1 }), "system/gateway");
  await press("/");
  await page.keyboard.type("idle.987");
  await row(page, "crowd/idle.987").waitFor();
  await press("Enter", "Enter");
  await shows(card(page, "Why"), /crowd\/idle\.987 .*gate/);
  expect(await page.getByRole("button", { name: /^(Start|Stop|Restart)$/ }).count()).toBe(0);

  // Four such tabs would want eight of the browser's six connections.
  const tabs = [page, await profile.newPage(), await profile.newPage(), await profile.newPage()];
  for (const tab of tabs) {
    // A new tab is signed in by those that are open.
    await tab.goto(`${origin}/#/child/app/web`);
    await shows(tab.getByRole("log"), "red");
  }
  say(project, "for everyone");
  for (const tab of tabs) await shows(tab.getByRole("log"), "for everyone");
  for (const tab of tabs.slice(2)) await tab.close();

  const ground = () => page.evaluate(() => getComputedStyle(document.body).backgroundColor);
  const light = await ground();
  await button(page, "Switch between light and dark").click();
  await page.reload();
  expect(await ground()).not.toBe(light);

  await button(page, "Switch between light and dark").click();

  await page.setViewportSize({ width: 360, height: 740 });
  const titles = new Set();
  for (const [hash, text] of [
    ["child/broken", MARKUP],
    ["tree", "Needs attention"],
    ["timeline", "is parked"],
    ["verdicts", "Coverage gaps"],
    ["jobs", "Next due"],
    ["pools", "slots busy"],
    ["pools/outside", "No task"],
    ["output/broken?q=red", MARKUP],
    ["incidents", "Open for"],
  ]) {
    await page.goto(`${origin}/#/${hash}`);
    await shows(page.getByRole("main"), text);
    const widths = await page.evaluate(() =>
      [...document.querySelectorAll("html, main")].map((box) => box.scrollWidth),
    );
    expect({ hash, widths }).toEqual({ hash, widths: [360, 360] });
    expect(await page.locator(".controls button").count()).toBe(0);
    expect(await page.getByRole("main").textContent()).not.toContain("`");
    for (const colorScheme of ["dark", "light"]) {
      await page.emulateMedia({ colorScheme });
      expect(await faintTexts(page)).toEqual([]);
    }
    await until("the page has a title of its own", async () => !titles.has(await page.title()));
    titles.add(await page.title());
  }

  await button(page, "Sign out").click();
  for (const tab of tabs.slice(0, 2)) await tab.getByLabel("Link or token").waitFor();
  await page.waitForFunction(() => sessionStorage.length + localStorage.length === 0);
  expect(project.read("opened.txt")).toBe("");
});
