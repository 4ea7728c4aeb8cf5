import { readFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { parse, stringify } from "yaml";
import { DEFAULT_BASE_PORT, SERVICE_NAMES } from "../../lib/instance/endpoints.ts";
import { createPools, sized } from "../support/pools.ts";
import { needProgram } from "../support/programs.ts";
import { ROOT } from "../support/project.ts";
import { until } from "../support/until.ts";

const deployed = (name) => readFileSync(join(ROOT, "deploy", name), "utf8");

const BEATS = `setInterval(() => fetch(process.env.HEARTWOOD_PING_URL).catch(() => {}), 200);`;

/** Each of these has few values, or no more than the config has entries. */
const BOUNDED_LABELS =
  "action cause class code hook kind le level meter outcome path peer pool reason resource service sink state status type version via".split(
    " ",
  );

/** Runs the shipped config, with this project's ports and a faster clock. Returns a client for its API. */
function startPrometheus(program, project) {
  const config = parse(deployed("prometheus/prometheus.yml"));
  config.global = { scrape_interval: "1s", evaluation_interval: "500ms" };
  for (const group of config.scrape_configs[0].static_configs)
    group.targets = group.targets.map((target) =>
      target.replace(/\d+$/, (port) => port - DEFAULT_BASE_PORT + project.port),
    );
  project.write("prometheus.yml", stringify(config));
  project.write("alerts.yml", deployed("prometheus/alerts.yml"));
  const address = `127.0.0.1:${project.port + 20}`;
  const server = project.spawnProgram(program, [
    "--config.file=prometheus.yml",
    `--web.listen-address=${address}`,
  ]);
  return async (route, query = {}) => {
    if (server.child.exitCode !== null) throw new Error(`Prometheus has ended:\n${server.stderr}`);
    const answer = await (
      await fetch(`http://${address}/api/v1/${route}?${new URLSearchParams(query)}`)
    ).json();
    if (answer.status !== "success") throw new Error(`${JSON.stringify(query)}: ${answer.error}`);
    return answer.data;
  };
}

test("a real Prometheus scrapes all five services, alerts on a parked child, and answers every query in deploy/", async (context) => {
  const program = needProgram(context, "prometheus");
  const project = await createPools(
    { work: sized(1) },
    {
      children: {
        broken: { command: "exit 1", restart: { max_restarts: 1, recovery_timeout: "never" } },
        resting: { command: "exit 75", rest: { exit_codes: [75] } },
        beating: {
          command: [process.execPath, "-e", BEATS],
          heartbeat: true,
          limits: { max_memory_mb: 1000, on_limit: "warn" },
          spend: { usd: { max: 1, per: "1h" } },
        },
      },
      jobs: { patient: { schedule: "* * * * * *", grace: "1h" } },
      incidents: { sinks: [{ pool: "work", task: "echo" }] },
    },
  );
  const api = startPrometheus(program, project);
  const series = async (query) => (await api("query", { query })).result;
  await project.up();

  await until("all five are up", async () => (await series('up{job="heartwood"} == 1')).length === 5);
  const services = await series("heartwood_build_info");
  expect(services.map(({ metric }) => `${metric.component} ${metric.service}`).sort()).toEqual(
    SERVICE_NAMES.map((name) => `${name} ${name}`).sort(),
  );

  const firing = async () => (await api("alerts")).alerts.filter(({ state }) => state === "firing");
  await until("an alert fires", async () => (await firing()).length > 0);
  expect(await firing()).toMatchObject([
    {
      labels: { alertname: "HeartwoodChildParked", path: "broken" },
      annotations: { summary: "broken has failed and is not being restarted" },
    },
  ]);

  // A query with a wrong name or label value still parses, so each must also find something.
  const panels = JSON.parse(deployed("grafana/heartwood.json")).panels.filter(({ type }) => type !== "row");
  const queries = panels.flatMap(({ targets }) =>
    targets.map(({ expr }) => expr.replaceAll("$__rate_interval", "1m")),
  );
  const rules = (await api("rules")).groups.flatMap((group) => group.rules);
  const selectors = rules.flatMap(({ query }) => query.match(/\b(heartwood_\w+|up\b)(\{.*?\})?/g));
  expect(queries.length).toBeGreaterThan(20);
  expect(rules.filter(({ health }) => health === "err")).toEqual([]);
  for (const query of [...queries, ...selectors])
    await until(`${query} finds a series`, async () => (await series(query)).length > 0);

  for (const [name, [{ type, help }]] of Object.entries(await api("metadata"))) {
    expect(name).toMatch(/^heartwood_[a-z_]+$/);
    expect(help, name).not.toBe("");
    expect(name.endsWith("_total"), name).toBe(type === "counter");
  }
  const labels = await api("labels", { "match[]": '{__name__=~"heartwood_.+"}' });
  const own = labels.filter((label) => !["__name__", "job", "instance", "component"].includes(label));
  expect(BOUNDED_LABELS).toEqual(expect.arrayContaining(own));

  await project.supervisor.stopChild({ path: "broken" });
  await until("the alert has ended", async () => (await firing()).length === 0);

  // Neither job ever pings, but one is still within its grace. No Node.js process fits in 10 MB.
  const config = parse(project.read("heartwood.yaml"));
  config.children.beating.limits.max_memory_mb = 10;
  project.configure({
    ...config,
    jobs: { ...config.jobs, hasty: { schedule: "* * * * * *", grace: "100ms" } },
  });
  await project.supervisor.reload({});
  await until("a job is late, and a limit is breached", async () => (await firing()).length > 1);
  expect((await firing()).map(({ labels }) => `${labels.alertname} ${labels.path}`).sort()).toEqual([
    "HeartwoodJobLate jobs/hasty",
    "HeartwoodLimitBreached beating",
  ]);
  const { alerts } = await api("alerts");
  expect(alerts.find(({ labels }) => labels.alertname === "HeartwoodNearLimit")).toMatchObject({
    state: "pending",
    annotations: { summary: expect.stringMatching(/^beating uses [\d.]+% of its memory limit$/) },
  });

  await project.supervisor.reportSpend({ path: "beating", meter: "usd", amount: 1 });
  await until("the spending limit is alerted", async () =>
    (await firing()).some(({ labels }) => labels.alertname === "HeartwoodSpendLimitReached"),
  );
});
