// A stand-in for your agent loop. It beats by hand, so an `await` that never returns is silence too.
import { readFileSync, rmSync } from "node:fs";
import { setTimeout as sleep } from "node:timers/promises";
import { supervised } from "heartwood";
import { isBroken, NAME } from "./faults.js";

const self = await supervised({ type: "agent", heartbeat: "manual" });
const { HEARTWOOD_LAST_RUN: lastRun } = process.env;
const { note } = lastRun ? JSON.parse(readFileSync(lastRun, "utf8")) : {};
if (note) console.log(`my last run says: ${note}`);

const goals = ["say hello"];
self.onEvent("goal", ({ goal }) => {
  if (goals.length < 100) goals.push(goal);
});

async function pursue(goal) {
  // A call to a model may take longer than the heartbeat timeout.
  self.report({ activeTasks: 1 });
  await self.busy("1m");
  const { tone } = await self.request("core/soul_manager", "get");
  const { plan } = await self.tasks.run("agent_loops", "think", { goal, tone });
  await self.spend("usd", 0.02);
  await self.send("agent/state_manager", "remember", { plan });
  console.log(plan);
}

let [completedTasks, errorCount] = [0, 0];
for (;;) {
  const isGoingInCircles = isBroken(`${NAME}.stall`);
  await self.beat({ activeTasks: isGoingInCircles ? 1 : 0, completedTasks, errorCount });
  await sleep(1000);
  if (isGoingInCircles) continue;
  if (isBroken(`${NAME}.quota`)) console.log("usage limit reached");
  if (isBroken(`${NAME}.rewrite`)) {
    rmSync(`broken/${NAME}.rewrite`);
    await self
      .restart(`I rewrote myself after ${completedTasks} goals`)
      .catch((error) => console.error(error.message));
  }
  if (isBroken(NAME)) {
    console.log("waiting for an answer that will never come");
    await new Promise(() => {});
  }
  if (isBroken(`${NAME}.spend`)) await self.spend("usd", 0.5);
  if (goals.length === 0) continue;
  try {
    await pursue(goals.shift());
    completedTasks += 1;
  } catch (error) {
    console.error(`a goal was given up: ${error.message}`);
    errorCount += 1;
  }
}
