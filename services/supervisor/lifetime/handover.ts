import type { ProcessHost } from "../../../lib/os/os.ts";
import type { Runner, Supervised } from "../runs/runner.ts";
import type { Driver } from "../state/driver.ts";

/**
 * Lets what would not outlast this supervisor end in order, such as the login shell.
 *
 * On Windows the children are killed when the supervisor ends, so this first lets them stop gracefully. The tree is
 * not told, so the next supervisor starts them again, at no cost to any budget.
 */
export async function prepareHandover(host: ProcessHost, driver: Driver, runner: Runner): Promise<void> {
  if (!host.endsWithSupervisor) return runner.login.untilIdle();
  driver.stop();
  const all = [...runner.runs.values()];
  const isService = ({ run }: Supervised): boolean => run.path.startsWith("system/");
  for (const turn of [all.filter((each) => !isService(each)), all.filter(isService)]) {
    for (const { run } of turn) run.stop();
    await Promise.all(turn.map(({ run }) => run.changed.until(() => run.phase === "ended")));
  }
}
