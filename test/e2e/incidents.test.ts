import { createHmac } from "node:crypto";
import { rmSync } from "node:fs";
import { expect, test } from "vitest";
import { IncidentKind, IncidentState, RestartService } from "../../gen/heartwood/restart/v1/restart_pb.ts";
import { Project } from "../support/project.ts";
import { until } from "../support/until.ts";
import { receiver } from "../support/webhook.ts";

const SECRET = "a-secret-for-signing";
const HOOK_PATH = "/hooks/a-secret-path";

/** Runs only once the file exists. Until then it is never ready, so it passes no trial by being slow to fail. */
const needs = (file) => ({
  command: `test -e ${file} && echo cured && exec sleep 600; echo "no ${file}"; exit 3`,
  ready: { log: "cured" },
});

async function incidents(project) {
  const { incidents } = await project.client("restart-manager", RestartService).listIncidents({});
  return incidents.map((each) => ({
    ...each,
    kind: IncidentKind[each.kind],
    state: IncidentState[each.state],
  }));
}

function untilIncident(project, path, state, test = () => true) {
  return until(`${path} has an incident that is ${state}`, async () =>
    (await incidents(project)).find((each) => each.path === path && each.state === state && test(each)),
  );
}

test("each lasting failure has one incident, which names its cause and resolves on recovery", async () => {
  const project = await Project.create({
    restart: { max_backoff: 0, recovery_timeout: "never" },
    env: { API_KEY: "sk-0123456789" },
    children: {
      slow: { command: "sleep 600", ready: { log: "never", timeout: "100ms" }, restart: { max_restarts: 1 } },
      loud: {
        command: "printf '\\033[2Jkey %s\\n' \"$API_KEY\"; exit 7",
        restart: { fatal_exit_codes: [7] },
        owner: "team-a",
      },
      retried: { ...needs("cure"), restart: { max_restarts: 0, recovery_timeout: "500ms" } },
      flappy: {
        command: "echo run >> runs; test $(wc -l < runs) -gt 11 && exec sleep 600; exit 1",
        restart: { max_restarts: 100 },
      },
      unlucky: {
        command: "echo run >> tries; test $(wc -l < tries) -gt 9 && exec sleep 600; exit 1",
        restart: { max_restarts: 100 },
      },
      app: {
        max_restarts: 1,
        restart: { max_restarts: 0, recovery_timeout: "500ms" },
        children: { inner: { ...needs("cure"), restart: { max_restarts: 1000 }, owner: "team-b" } },
      },
      migrate: { command: "test -e migrated", ready: "exit", restart: "temporary" },
    },
  });
  await project.up();

  const slow = await untilIncident(project, "slow", "OPEN");
  expect(slow).toMatchObject({ kind: "PARKED", count: 1 });
  expect(slow.cause).toMatch(/^slow was not ready within its readiness timeout of 100ms.*max_restarts of 1/);
  expect(await untilIncident(project, "loud", "OPEN")).toMatchObject({
    owner: "team-a",
    lastLines: ["\x1b[2Jkey ${API_KEY}"],
  });
  expect(await untilIncident(project, "migrate", "OPEN")).toMatchObject({ kind: "SETUP_FAILED" });
  await untilIncident(project, "flappy", "OPEN", ({ kind, count }) => kind === "FLAPPING" && count === 11);
  const retried = await untilIncident(project, "retried", "OPEN", ({ count }) => count >= 2);
  const escalation = await untilIncident(project, "app", "OPEN", ({ kind }) => kind === "ESCALATED");
  expect(escalation).toMatchObject({ owner: "team-b", lastLines: ["no cure"] });
  expect(escalation.cause).toMatch(/^app gave up .* after app\/inner exited with code 3/);

  const shown = await project.ok("incidents");
  expect(shown).toMatch(/^loud {2}parked {2}since .*, count 1, owner team-a\n {2}loud exited with code 7/m);
  expect(shown).toContain("| \\x1b[2Jkey ${API_KEY}");
  expect((await project.json("incidents", "slow")).incidents).toMatchObject([
    { path: "slow", state: "INCIDENT_STATE_OPEN" },
  ]);

  await project.untilReplaced(await project.kill("system/supervisor"));
  project.write("cure", "");
  project.write("migrated", "");
  await project.supervisor.stopChild({ path: "flappy" });
  await project.supervisor.startChild({ path: "migrate" });
  await project.ok("stop", "slow");
  project.configure(
    project.read("heartwood.yaml").replace('"loud"', '"quiet"').replace("exit 7", "sleep 600"),
  );
  await project.ok("reload");
  await until("all are resolved", async () =>
    (await incidents(project)).every(({ state }) => state === "RESOLVED"),
  );
  const all = await incidents(project);
  expect(all.map(({ path, kind, resolution }) => `${path} ${kind}: ${resolution}`).sort()).toEqual([
    "app ESCALATED: it has stayed up",
    "app PARKED: it has stayed up",
    "flappy FLAPPING: it was stopped by hand",
    "loud PARKED: it was removed",
    "migrate SETUP_FAILED: it ran and succeeded",
    "retried PARKED: it has stayed up",
    "slow PARKED: it was stopped by hand",
  ]);
  expect(all.find(({ path }) => path === "retried").id).toBe(retried.id);
  expect((await project.json("incidents", "--open")).incidents).toEqual([]);
});

test("a webhook that was down gets every incident, signed and in order, though the restart-manager was killed", async () => {
  const project = await Project.create();
  const [downPort, upPort, laterPort] = [project.port + 20, project.port + 21, project.port + 22];
  const configure = (...ports) =>
    project.configure({
      env_file: "secrets.env",
      restart: { max_restarts: 0, recovery_timeout: "never" },
      children: {
        a: { command: "exit 1" },
        b: { ...needs("cure"), restart: { recovery_timeout: "300ms" } },
      },
      incidents: {
        sinks: ports.map((port) => ({
          webhook: `http://127.0.0.1:${port}\${HOOK_PATH}`,
          secret: "${HOOK_SECRET}",
        })),
      },
    });
  project.write("secrets.env", `HOOK_SECRET=${SECRET}\nHOOK_PATH=${HOOK_PATH}\n`);
  configure(downPort, upPort);
  const up = await receiver(upPort);
  await project.up();
  await until("the sink that is up has both", () => up.story().length === 2);
  await project.supervisor.stopChild({ path: "a" });
  await until("it has the resolution", () => up.story().includes("resolved a"));
  const { warnings } = await project.json("incidents");
  expect(warnings).toEqual([
    "incidents.sinks[0] takes no deliveries (3 waiting): it cannot be reached (ECONNREFUSED)",
  ]);
  const metrics = await project.metrics("restart-manager");
  expect(metrics).toContain('heartwood_outbox_waiting{sink="0"} 3');
  expect(metrics).toContain('heartwood_incidents_open{kind="parked"} 1');

  await project.untilReplaced(await project.kill("system/restart-manager"));
  const down = await receiver(downPort, [503]);
  await until("the sink that was down has caught up", () => down.story().length === 3);
  expect(down.taken().map(({ body }) => body)).toEqual(
    up
      .taken()
      .slice(0, 3)
      .map(({ body }) => body),
  );
  expect(down.requests[1].id).toBe(down.requests[0].id);
  for (const { url, id, headers, body } of down.requests) {
    const timestamp = headers["heartwood-timestamp"];
    const signature = createHmac("sha256", SECRET).update(`${timestamp}.${body}`).digest("hex");
    expect(headers).toMatchObject({ "heartwood-id": id, "heartwood-signature": `sha256=${signature}` });
    expect(Math.abs(timestamp - Date.now() / 1000)).toBeLessThan(120);
    expect(url).toBe(HOOK_PATH);
  }

  const later = await receiver(laterPort);
  configure(laterPort, downPort);
  const reloaded = await project.ok("reload");
  expect(reloaded).toMatch(/\(incidents\).*sinks/);
  await until("the new sink is told of what is open", () => later.story().includes("opened b"));

  const told = JSON.stringify([
    metrics,
    reloaded,
    down.requests.map(({ body }) => body),
    (await project.events()).map(({ message }) => message),
  ]);
  const everything = told + project.log("system/restart-manager") + project.log("system/supervisor");
  for (const value of [SECRET, HOOK_PATH]) expect(everything).not.toContain(value);

  await project.ok("down");
  expect(later.story()).toEqual(["opened b"]);
  project.write("cure", "");
  configure(laterPort);
  await project.up();
  await until("a fresh `up` has run it well", () => later.story().includes("resolved b"));
  const ofB = later.taken().filter(({ incident }) => incident.path === "b");
  expect(ofB.map(({ id }) => id)).toEqual(
    ["opened", "resolved"].map((event) => `${ofB[0].incident.id}.${event}`),
  );
  expect(up.story()).not.toContain("resolved b");
});

test("a root that gives up and ends Heartwood is announced first", async () => {
  const project = await Project.create();
  const hook = await receiver(project.port + 20);
  project.write("cure", "");
  project.configure({
    supervision: { root_supervisor: { max_restarts: 0, on_exhausted: "exit" } },
    children: { web: needs("cure") },
    incidents: { sinks: { webhook: `http://127.0.0.1:${project.port + 20}/` } },
  });
  await project.up();
  await until("the sink is known", async () =>
    (await project.metrics("restart-manager")).includes('sink="0"'),
  );
  rmSync(project.path("cure"));
  await project.kill("web");
  await until("Heartwood has ended", () => project.processes().length === 0);
  expect(hook.requests).toMatchObject([
    { event: "opened", incident: { path: "/", kind: "INCIDENT_KIND_ESCALATED" } },
  ]);
  expect(hook.requests[0].headers).not.toHaveProperty("heartwood-signature");
});
