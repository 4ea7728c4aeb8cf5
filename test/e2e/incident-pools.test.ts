import { rmSync } from "node:fs";
import { expect, test } from "vitest";
import { PoolService, TaskState } from "../../gen/heartwood/pool/v1/pool_pb.ts";
import { IncidentKind, IncidentState, RestartService } from "../../gen/heartwood/restart/v1/restart_pb.ts";
import { Project } from "../support/project.ts";
import { until } from "../support/until.ts";

const TASKS = `
import { appendFileSync, existsSync } from "node:fs";
import { setTimeout as sleep } from "node:timers/promises";

export async function send() {
  while (existsSync("hold")) await sleep(10);
  if (!existsSync("cure")) throw new Error("refused " + process.env.MAIL_KEY);
}

export function fix(announcement) {
  appendFileSync("fixed", JSON.stringify(announcement) + "\\n");
  throw new Error("the fixer is broken too");
}
`;

test("dead tasks are one incident until a retry succeeds, and a fixer pool makes no work for itself", async () => {
  const pool = { module: "./tasks.mjs", min_workers: 1, max_workers: 1, max_attempts: 1 };
  const project = await Project.start(
    {
      worker_pools: {
        mail: { ...pool, owner: "team-mail", env: { MAIL_KEY: "key-0123456789" } },
        fixers: pool,
      },
      incidents: { sinks: [{ pool: "fixers", task: "fix" }] },
    },
    { "tasks.mjs": TASKS },
  );
  const pools = project.client("pool-manager", PoolService);
  const incidents = async (path) =>
    (await project.client("restart-manager", RestartService).listIncidents({ path })).incidents;
  const untilIncident = (path, what, test) =>
    until(`the incident of ${path} ${what}`, async () => (await incidents(path)).find(test));
  const fixed = () => project.lines("fixed").map((line) => JSON.parse(line));

  const { ids } = await pools.submitTasks({ pool: "mail", tasks: [{ name: "send" }, { name: "send" }] });
  const opened = await untilIncident("pools/mail", "counts both", ({ count }) => count === 2);
  expect(opened).toMatchObject({
    kind: IncidentKind.DEAD_TASK,
    state: IncidentState.OPEN,
    owner: "team-mail",
  });
  expect(opened.cause).toMatch(/^task mail\.\S+ \(send\) is dead after 1 attempt: .*refused \$\{MAIL_KEY\}$/);
  expect(opened.lastLines.join("\n")).toContain("tasks.mjs");
  await untilIncident("pools/fixers", "is open", ({ count }) => count === 1);

  await project.untilReplaced(await project.kill("system/pool-manager"));
  await until("the pool-manager answers", () => pools.listPools({}));
  const { ids: more } = await pools.submitTasks({ pool: "mail", tasks: [{ name: "send" }] });
  await untilIncident("pools/mail", "counts the third", ({ count }) => count === 3);

  // The fixers' count shows when the pool-manager has looked again, with none of these dead.
  project.write("hold", "");
  for (const id of [...more, ...ids.toReversed()]) await pools.retryTask({ id });
  await pools.submitTasks({ pool: "fixers", tasks: [{ name: "missing" }] });
  await untilIncident("pools/fixers", "counts another", ({ count }) => count === 2);
  expect(await incidents("pools/mail")).toMatchObject([{ id: opened.id, state: IncidentState.OPEN }]);

  project.write("cure", "");
  rmSync(project.path("hold"));
  await untilIncident("pools/fixers", "counts the resolution's task", ({ count }) => count === 3);
  expect(await incidents("pools/mail")).toMatchObject([{ id: opened.id, state: IncidentState.RESOLVED }]);
  expect(fixed().map(({ event, incident }) => `${event} ${incident.path}`)).toEqual([
    "opened pools/mail",
    "resolved pools/mail",
  ]);
  const { tasks } = await pools.listTasks({ pool: "fixers", state: TaskState.DEAD });
  expect(tasks.filter(({ name }) => name === "fix").map(({ key }) => key)).toEqual(
    fixed().map(({ id }) => expect.stringContaining(id)),
  );
});
