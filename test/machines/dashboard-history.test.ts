import { readdirSync } from "node:fs";
import { expect, test } from "vitest";
import { button, card, faintTexts, openBrowser, shows, visit } from "../support/browser.ts";
import { editDatabase } from "../support/database.ts";
import { needProgram } from "../support/programs.ts";
import { Project } from "../support/project.ts";
import { until } from "../support/until.ts";

const SECRET = "hunter2-hunter2";
const LINES = 6000;

const AGENT = `
import { supervised } from "heartwood";
const self = await supervised();
let completedTasks = 0;
const metrics = { context_tokens: 1234, [process.env.API_KEY]: 1 };
setInterval(() => self.beat({ activeTasks: 3, completedTasks: ++completedTasks, errorCount: 2, metrics }), 200);`;

const TALKER = String.raw`
test -e said && { echo "second run"; exec sleep 1000; }
touch said
printf 'the \033[31mneedle\033[0m is here, with %s\n' "$API_KEY"
seq -f 'line %g' ${LINES}
for code in 30 31 32 33 34 35 36 37 '38;5;226' '38;5;17' '43;97' '2;41'; do printf '\033[%sm%s\033[0m ' "$code" "$code"; done
printf '\n10%%\r50%%\r\033[Kdownloaded\n'
exec sleep 1000`;

/** Leaves the collector's database as the first release would have after 14 days, with 100 MB and a peak of 300. */
function giveOldHistory(project) {
  const hour = Math.floor(Date.now() / 3_600_000);
  for (const sql of [
    "DROP TABLE figure_points",
    "DROP TABLE figure_series",
    "PRAGMA user_version = 3",
    "INSERT OR IGNORE INTO series (path, seen_ms) VALUES ('off', 0)",
    `WITH RECURSIVE slots(n) AS (SELECT ${hour - 335} UNION ALL SELECT n + 1 FROM slots WHERE n < ${hour})
     INSERT INTO points SELECT 2, n, id, 1, 10000, 50, 90, 102400, 307200, 7, 0 FROM slots, series WHERE path = 'off'`,
  ])
    editDatabase(project.path(".heartwood/heartbeat-collector.db"), sql);
}

test("output is searched and paged through rotated files, and charts show 14 days and what an agent reports", async (context) => {
  needProgram(context, "chromium");
  const project = await Project.start(
    { children: { off: { command: "true", enabled: false } } },
    { "talker.sh": TALKER },
  );
  await project.ok("down");
  giveOldHistory(project);
  const env = { API_KEY: SECRET };
  project.configure({
    children: {
      off: { command: "true", enabled: false },
      agent: { command: [process.execPath, "--input-type=module", "-e", AGENT], heartbeat: true, env },
      talker: { command: "exec sh talker.sh", env, logs: { max_size: "40KB", max_files: 20 } },
    },
  });
  await project.up();
  const origin = `http://${project.address("gateway", "http")}`;
  const { token } = await project.supervisor.createToken({ readOnly: true });
  const page = await (await openBrowser(context, origin)).newPage();
  const log = page.getByRole("log");

  await page.goto(`${origin}/#/output/talker?token=${token}`);
  await shows(log, "downloaded");
  expect(await log.locator(".line > span").last().textContent()).toBe("downloaded");
  expect((await log.boundingBox()).height).toBeGreaterThan(700);
  const colourOf = (text) =>
    log.getByText(text, { exact: true }).evaluate((box) => getComputedStyle(box).color);
  expect(new Set(await Promise.all(["31", "32", "38;5;17", "downloaded"].map(colourOf))).size).toBe(4);
  for (const colorScheme of ["dark", "light"]) {
    await page.emulateMedia({ colorScheme });
    expect(await faintTexts(page)).toEqual([]);
  }
  expect(
    readdirSync(project.path(".heartwood/logs")).filter((name) => name.startsWith("talker+")).length,
  ).toBeGreaterThan(3);

  // A search reaches the oldest file, and cannot find a secret for a reader.
  await page.getByRole("searchbox").fill(SECRET.slice(0, 9));
  await shows(log, "No line that is kept holds this text");
  await page.getByRole("searchbox").fill("The Needle");
  await shows(log, "the needle is here, with ${API_KEY}");
  expect((await log.locator("mark").allTextContents()).join("")).toBe("the needle");

  // A restart leads to its moment, from which scrolling goes back to the first line, with none lost or doubled.
  await project.untilReplaced(await project.kill("talker"));
  await visit(page, "Timeline");
  await card(page, "Events")
    .getByRole("listitem")
    .filter({ hasText: "failedtalker" })
    .getByRole("link", { name: "Output then" })
    .click();
  await shows(log.locator(".log-page:has(.moment-line)"), "downloaded");
  const seen = new Set();
  await until("the first line is reached", async () => {
    const texts = await log.evaluate((box) => {
      box.scrollTop = 0;
      return [...box.querySelectorAll(".line > span, .edge")].map((line) => line.textContent);
    });
    const numbers = texts.flatMap((text) => (text.startsWith("line ") ? Number(text.slice(5)) : []));
    expect(numbers.filter((number, index) => number !== numbers[0] + index)).toEqual([]);
    for (const number of numbers) seen.add(number);
    return texts.includes("No earlier line is kept.");
  });
  expect(seen.size).toBe(LINES);
  expect(await log.locator(".line").count()).toBeLessThanOrEqual(4000);

  const figure = (name) => page.getByRole("figure", { name });
  await page.goto(`${origin}/#/child/off`);
  await button(card(page, "History"), "14d").click();
  await shows(figure("Memory"), "100 MB latest 1 h mean");
  await figure("Memory")
    .locator(".u-over")
    .hover({ position: { x: 5, y: 20 } });
  await shows(figure("Memory"), /100 MB \w+ \d+ .*, 1 h mean/);

  await page.goto(`${origin}/#/child/agent`);
  await shows(figure("context_tokens"), "1,234 now");
  await shows(figure("Active tasks"), "3 now");
  await shows(figure("Completed tasks"), /[1-9]\d*\/min/);
  await figure("${API_KEY}").waitFor();
  const metrics = await project.metrics("heartbeat-collector");
  expect(metrics).toContain('heartwood_child_errors_total{path="agent"} 2');
  expect(metrics).toContain('heartwood_child_custom_metric{path="agent",name="context_tokens"} 1234');
  expect(metrics).not.toContain(SECRET);
});
