import { randomInt } from "node:crypto";
import { setTimeout as sleep } from "node:timers/promises";
import fc from "fast-check";
import { expect, test } from "vitest";
import { POOL_TYPES, poolOf, sized, startPools } from "../support/pools.ts";
import { kill } from "../support/processes.ts";

const TASKS = 10_000;
const VICTIMS = ["pools/p/", "system/pool-manager", "system/supervisor"];
const seed = Number(process.env.SEED ?? randomInt(2 ** 31));

test.for(POOL_TYPES)(
  `%s pool: 10,000 tasks each end with one right outcome under kills (SEED=${seed})`,
  async (type) => {
    const project = await startPools({ p: { pool_type: type, ...sized(2), max_attempts: 20 } });
    const pool = poolOf(project, "p");
    // Each kill has a share of the tasks, and falls while that share is being submitted or run. So the
    // kills meet work on a machine of any speed.
    const everyVictim = [...VICTIMS, ...VICTIMS, VICTIMS[0], VICTIMS[0]];
    const [[victims, dice]] = fc.sample(
      fc.tuple(
        fc.shuffledSubarray(everyVictim, { minLength: everyVictim.length }),
        fc.array(fc.noBias(fc.nat(999)), { minLength: everyVictim.length, maxLength: everyVictim.length }),
      ),
      { seed, numRuns: 1 },
    );
    const share = TASKS / victims.length;
    const killed = new Set();
    const ids = [];
    for (const [round, prefix] of victims.entries()) {
      let candidates = [];
      while (candidates.length === 0) {
        const children = Object.values(await project.children());
        candidates = children.filter(
          ({ path, pid }) => path.startsWith(prefix) && pid > 0 && !killed.has(pid),
        );
        await sleep(10);
      }
      const { pid } = candidates[dice[round] % candidates.length];
      const submitting = pool.submitAll(
        "square",
        Array.from({ length: share }, (_, n) => round * share + n),
      );
      if (dice[round] % 3 === 0) await sleep(dice[round] / 30);
      else await pool.wait((await submitting)[dice[round]]);
      kill(pid);
      killed.add(pid);
      ids.push(...(await submitting));
    }

    const tasks = await pool.waitAll(ids);
    expect(tasks.filter(({ state, result }, n) => state !== "succeeded" || result !== n * n)).toEqual([]);
    expect(new Set(ids).size).toBe(TASKS);
    expect(await pool.until("has its workers back", ({ workers }) => workers === 2)).toMatchObject({
      succeeded: TASKS,
      queued: 0,
      delayed: 0,
      running: 0,
      dead: 0,
    });
  },
);
