import { sleep } from "../../lib/async/wait.ts";
import { RpcError, Status } from "../../lib/rpc/errors.ts";
import { CONSOLE, SUPERVISOR } from "../scenario.ts";
import { type Context, isPassing } from "./context.ts";

/** A screen has room for the lines of at least this many numbers. */
const NUMBERS_ON_SCREEN = 10;

/** For a call on a terminal that has no run, or whose supervisor is away. */
function orNothing(error: unknown): undefined {
  if (isPassing(error) || (error instanceof RpcError && error.code === Status.FAILED_PRECONDITION)) return;
  throw error;
}

/** Types numbers to a program that repeats them. For as long as its run lasts, the screen must show each of them once. */
export async function terminal(context: Context): Promise<void> {
  const { sandbox, api, random, until, report, count, calm, over } = context;
  let shown = { run: 0, number: 0 };

  // The last number is typed once the faults have stopped, so that it shows what the last of them did to the screen.
  for (let number = 1, isLast = false; !isLast && !over.aborted; number++) {
    await sleep(random.between(200, 1500), over);
    const isCalm = calm.aborted;
    const ledgerLength = sandbox.ledger().length;
    // A supervisor that is killed takes with it what it has just read. What it has shown once must stay.
    const mayBeLost = (): boolean =>
      sandbox
        .ledger()
        .slice(ledgerLength)
        .some(({ kind, path }) => kind === "harm" && path === SUPERVISOR);
    const sent = await api.supervisor.sendKeys({ path: CONSOLE, text: `${number}\r` }).catch(orNothing);
    if (!sent) continue;
    const { run, lines } = await until(`the screen of ${CONSOLE} shows ${number}`, async () => {
      const screen = await api.supervisor.getScreen({ path: CONSOLE }).catch(orNothing);
      return (
        screen &&
        (screen.run !== sent.run || mayBeLost() || screen.lines.includes(`heard ${number}`)) &&
        screen
      );
    });
    if (run !== sent.run || !lines.includes(`heard ${number}`)) continue;
    const newer = lines.filter((line) => Number(/^heard (\d+)$/.exec(line)?.[1]) > shown.number);
    const isStillThere = shown.run === run && newer.length < NUMBERS_ON_SCREEN;
    for (const expected of isStillThere ? [shown.number, number] : [number]) {
      const times = lines.filter((line) => line === `heard ${expected}`).length;
      const text = `the screen of run ${run} shows ${expected} ${times} times: ${lines.join("|")}`;
      if (times !== 1) report([{ promise: "a terminal is kept", path: CONSOLE, text }]);
    }
    shown = { run, number };
    isLast = isCalm;
    count("lines typed to a terminal");
  }
}
