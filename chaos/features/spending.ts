import { readFileSync } from "node:fs";
import { sleep } from "../../lib/async/wait.ts";
import { SPEND_LIMIT, SPENDER, SUPERVISOR } from "../scenario.ts";
import type { Context } from "./context.ts";

const PING_TIMEOUT_MS = 2000;

/** Spends up to a child's limit, sending each report at least twice, and resets the count once the child has rested. */
export async function spending(context: Context): Promise<void> {
  const { sandbox, api, observer, injector, poller, random, until, repeat, say, report, count } = context;
  const path = SPENDER;
  const aliveRun = (): number | undefined => observer.recentScan().find((seen) => seen.path === path)?.run;
  const expectSpent = async (expected: number): Promise<void> => {
    const { spend } = await until("the spending can be read", () => api.supervisor.listSpend({ path }));
    const text = `${expected} were reported, and ${spend[0]?.spent} are counted`;
    if (spend[0]?.spent !== expected) report([{ promise: "spending is counted once", path, text }]);
  };
  /** The first try goes through the gateway, as the child's own would. It may or may not arrive. */
  const spendOne = async (id: string): Promise<void> => {
    const url = `${readFileSync(sandbox.path("ping-url"), "utf8")}/spend/usd/1?id=${id}`;
    const response = await fetch(url, { signal: AbortSignal.timeout(PING_TIMEOUT_MS) }).catch(
      () => undefined,
    );
    await response?.body?.cancel();
    const { repeated } = await until(`the report ${id} is acknowledged`, () =>
      api.supervisor.reportSpend({ path, meter: "usd", amount: 1, id }),
    );
    const text = `the gateway acknowledged the report ${id}, which was then unknown`;
    if (response?.ok && !repeated) report([{ promise: "spending is counted once", path, text }]);
  };

  await repeat(5000, 20_000, async (round) => {
    const run = await until(`${path} runs`, aliveRun);
    for (let spent = 1; spent <= SPEND_LIMIT; spent++) {
      if (spent === SPEND_LIMIT) sandbox.note({ kind: "harm", how: "rest", path, run, atMs: Date.now() });
      await spendOne(`${round}-${spent}`);
      if (random.chance(0.03)) await injector.killService(SUPERVISOR);
      await expectSpent(spent);
      await sleep(random.between(0, 1000), context.calm);
    }
    const atMs = Date.now();
    sandbox.note({ kind: "break", path, atMs });
    say(`${path} has reached its spending limit`);
    await until(`${path} rests, and check names it`, () => !aliveRun() && poller.hasNamed(path, atMs));
    // It must be refused, or do nothing. The ledger shows whether a run began.
    await api.supervisor.startChild({ path, noWait: true }).catch(() => {});
    await sleep(random.between(0, 8000), context.calm);
    await expectSpent(SPEND_LIMIT);
    sandbox.note({ kind: "mend", path, atMs: Date.now() });
    await until("the spending is reset", () => api.supervisor.resetSpend({ path }));
    await until(`${path} starts again`, aliveRun);
    await expectSpent(0);
    count("rests at a spending limit");
  });
}
