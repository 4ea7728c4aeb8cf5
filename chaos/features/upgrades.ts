import { sleep } from "../../lib/async/wait.ts";
import { RARE_FAULTS_AFTER_MS } from "../scenario.ts";
import type { Context } from "./context.ts";

/** Moves the instance to a fresh copy of the build. No child may restart for it, and every service must. */
export async function upgrades(context: Context): Promise<void> {
  const { sandbox, observer, injector, random, until, repeat, say, count, lastCall } = context;

  await sleep(RARE_FAULTS_AFTER_MS + random.between(0, 30_000), lastCall);
  await repeat(30_000, 120_000, async () => {
    await until("an upgrade succeeds", async () => {
      const result = await injector.upgrade();
      if (result) say(`an upgrade to copy ${sandbox.version}: ${(result.stdout + result.stderr).trim()}`);
      return result?.exitCode === 0;
    });
    await until(`all of Heartwood runs from copy ${sandbox.version}`, () =>
      observer.scan().every(({ side, version }) => side !== "heartwood" || version === sandbox.version),
    );
    count("upgrades");
  });
}
