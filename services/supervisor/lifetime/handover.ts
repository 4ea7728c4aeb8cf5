import type { ProcessHost } from "../../../lib/os/os.ts";
import { endsWithSupervisor } from "../runs/record.ts";
import type { Runner } from "../runs/runner.ts";
import type { Driver } from "../state/driver.ts";

/**
 * Lets what would not outlast this supervisor end in order, such as the login shell.
 *
 * On Windows a child on a terminal is killed when the supervisor ends, so this first lets it stop gracefully. The tree
 * is not told, so the next supervisor starts it again, at no cost to any budget.
 */
export async function prepareHandover(host: ProcessHost, driver: Driver, runner: Runner): Promise<void> {
  await runner.login.untilIdle();
  const ending = [...runner.runs.values()].filter(({ run }) => endsWithSupervisor(host, run.record));
  if (ending.length === 0) return;
  driver.stop();
  host.keepExits?.();
  for (const { run } of ending) run.stop();
  await Promise.all(ending.map(({ run }) => run.changed.until(() => run.phase === "ended")));
}
