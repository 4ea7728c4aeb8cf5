import { firefox } from "playwright-core";
import { expect, onTestFinished, test } from "vitest";
import { button, card, faintTexts, row, shows, visit } from "../support/browser.ts";
import { kill } from "../support/processes.ts";
import { needProgram } from "../support/programs.ts";
import { Project } from "../support/project.ts";

/** Keeps Firefox from calling anything but the page: it looks up no name, and so finds no other host. */
const QUIET = {
  "network.dns.disabled": true,
  "network.proxy.type": 0,
  "network.captive-portal-service.enabled": false,
};

test("the dashboard's main paths work in Firefox", async (context) => {
  const executablePath = needProgram(context, "firefox-esr");
  const project = await Project.start({
    children: {
      web: { command: "printf '1%%\\r\\033[38;5;226mready\\033[0m\\n'; exec sleep 1000" },
      broken: { command: "echo 'no API key'; exit 78", restart: { fatal_exit_codes: [78] } },
    },
    worker_pools: { work: { exec: ["false"], min_workers: 0, max_attempts: 1 } },
  });
  await project.ok("task", "submit", "work", "doomed");
  const origin = `http://${project.address("gateway", "http")}`;
  // This channel drives an ordinary Firefox, over WebDriver BiDi. Playwright is held at 1.64 for it: 1.66 sends a
  // command, emulation.setMediaFeaturesOverride, that Firefox 153 does not know.
  const browser = await firefox.launch({ channel: "moz-firefox", executablePath, firefoxUserPrefs: QUIET });
  onTestFinished(() => browser.close());
  const profile = await browser.newContext({ viewport: { width: 1360, height: 900 } });
  profile.setDefaultTimeout(45_000);
  const page = await profile.newPage();
  const faults = [];
  page.on("pageerror", (error) => faults.push(String(error)));
  page.on("dialog", (dialog) => dialog.accept());

  await page.goto(`${origin}/#token=${project.token}`);
  await shows(card(page, "Needs attention"), /parked.*broken.*dead tasks.*pools\/work/);
  await shows(page.getByRole("figure", { name: "Memory" }), /\d [MG]B/);
  await row(page, "broken").click();
  await button(page, "Start").click();
  await shows(page.getByRole("alert"), /The start failed.*no API key/);

  await page.goto(`${origin}/#/child/web`);
  await page.getByRole("log").getByText("ready", { exact: true }).waitFor();
  expect(await faintTexts(page)).toEqual([]);
  await visit(page, "Output");
  await page.getByRole("searchbox", { name: "Search the output" }).fill("api KEY");
  await shows(page.getByRole("log").locator("mark").first(), "API key");
  await visit(page, "Timeline");
  await shows(card(page, "Events"), /dead taskpools\/work doomed/);

  const second = await profile.newPage();
  await second.goto(`${origin}/#/pools/work`);
  await shows(card(second, "Tasks"), "doomed");
  await second.close();
  await page.goto(`${origin}/#/pools/work`);
  await button(page, "Discard all").click();
  await shows(page.getByRole("status"), "1 task was discarded.");
  // No gateway comes back until the page has noticed.
  const children = await project.children();
  kill(children["system/supervisor"].pid, "SIGSTOP");
  kill(children["system/gateway"].pid);
  await shows(page.locator("body"), "Connection lost");
  kill(children["system/supervisor"].pid, "SIGCONT");
  await shows(page.getByRole("status"), "The connection is back");
  await shows(page.getByRole("banner"), "1 problem");
  expect(faults).toEqual([]);
}, 240_000);
