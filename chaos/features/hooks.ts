import { sleep } from "../../lib/async/wait.ts";
import { RpcError } from "../../lib/rpc/errors.ts";
import { HOOKED, SUPERVISOR } from "../scenario.ts";
import type { Context } from "./context.ts";

/** Asks for a restart that the check hook refuses, makes `before_start` fail, and kills the supervisor while a hook runs. */
export async function hooks(context: Context): Promise<void> {
  const { sandbox, api, observer, injector, random, repeat, report, count, calm, lastCall } = context;

  await sleep(random.between(0, 20_000), lastCall);
  await repeat(15_000, 60_000, async () => {
    const refusal = await api.supervisor.restartChild({ path: HOOKED }).then(
      () => undefined,
      (error: unknown) => error,
    );
    const text = `${HOOKED} was restarted although its check hook fails`;
    if (!refusal) report([{ promise: "hooks run in order", path: HOOKED, text }]);
    if (refusal instanceof RpcError && refusal.reason === "CHECK_FAILED") count("restarts refused by a hook");

    // The hook removes this file, and fails.
    if (random.chance(0.5)) sandbox.write("broken/before_start", "");
    await injector.kill({ kind: "program", path: HOOKED });
    await sleep(random.between(50, 800), calm);
    const isInHook = observer.scan().some(({ side }) => side === "hook");
    if (isInHook && (await injector.killService(SUPERVISOR))) count("kills of the supervisor during a hook");
  });
}
