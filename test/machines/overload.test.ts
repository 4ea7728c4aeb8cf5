// It waits out the 20 s after which overdue heartbeats are an incident, so it has a file to itself.
import { setTimeout as sleep } from "node:timers/promises";
import { expect, test } from "vitest";
import { IDLE } from "../support/children.ts";
import { problemsOf, untilProblems } from "../support/problems.ts";
import { kill } from "../support/processes.ts";
import { Project } from "../support/project.ts";
import { until } from "../support/until.ts";
import { sweep, untilIncidents } from "../support/verdicts.ts";

const OVERDUE = "heartbeats_overdue system/heartbeat-collector";

/** Lets the process run for only a moment each second, as on an overloaded machine, until `during` has ended. */
async function starve(pid, during) {
  let isOver = false;
  const starving = (async () => {
    while (!isOver) {
      kill(pid, "SIGSTOP");
      await sleep(1100);
      kill(pid, "SIGCONT");
      await sleep(100);
    }
  })();
  try {
    await during();
  } finally {
    isOver = true;
    await starving;
  }
}

test("a hang that an overloaded Heartwood cannot judge is a problem and an incident, and is acted on afterwards", async () => {
  const beating = (until) => ({
    command: `while ${until}; do curl -fsS "$HEARTWOOD_PING_URL" >/dev/null; sleep 0.2; done; rm hang; ${IDLE}`,
    heartbeat: { interval: 1, timeout: 3 },
  });
  const project = await Project.start({
    children: { hangs: beating("[ ! -e hang ]"), sound: beating("true") },
  });
  const [hangs, sound] = [await project.child("hangs"), await project.child("sound")];

  await starve((await project.child("system/gateway")).pid, async () => {
    project.write("hang", "");
    await until("the problem is listed", async () => (await problemsOf(project, "hangs")).includes(OVERDUE));
    await until("`check` names the child", async () => {
      const { code, stdout } = await project.run("check");
      return code === 1 && stdout.includes("Heartbeats from hangs are overdue");
    });
    expect((await sweep(project)).hangs).toContain("warning");
    await untilIncidents(project, [OVERDUE]);
    expect((await project.child("hangs")).pid).toBe(hangs.pid);
  });

  await project.untilReplaced(hangs);
  await untilProblems(project, []);
  await untilIncidents(project, []);
  expect((await project.child("sound")).pid).toBe(sound.pid);
});
