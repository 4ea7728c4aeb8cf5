import { connect } from "node:net";
import { ProblemKind } from "../../gen/heartwood/supervisor/v1/problems_pb.ts";
import { sleep } from "../../lib/async/wait.ts";
import { codeOf, messageOf } from "../../lib/errors.ts";
import { type LastAnswer, type Reply, socketViolations } from "../checks/socket.ts";
import { WEB, WEB_SOCKET } from "../scenario.ts";
import type { Context } from "./context.ts";

const REQUEST_GAP_MS = 50;
/** A server that is stopping waits 3 s for a request, so it may rightly close on a client that was held up. */
const SLOW_CLIENT_MS = 1000;

/** Undefined if it failed, and this process was too slow to be sure that it was not to blame. */
function request(file: string): Promise<Reply | undefined> {
  return new Promise((resolve) => {
    const beganAtMs = performance.now();
    let [text, error, sentAfterMs] = ["", "", -1];
    const socket = connect(file, () => {
      socket.write("GET / HTTP/1.0\r\n\r\n");
      sentAfterMs = performance.now() - beganAtMs;
    });
    socket.on("data", (data) => (text += data));
    socket.on("error", (cause) => (error = codeOf(cause) ?? messageOf(cause)));
    socket.on("close", () => {
      const [, run, inode] = /run (\d+), socket (\d+)\n$/.exec(text) ?? [];
      if (run) resolve({ kind: "answered", run: Number(run), inode: Number(inode) });
      else if (sentAfterMs > SLOW_CLIENT_MS) resolve(undefined);
      else resolve({ kind: sentAfterMs < 0 ? "refused" : "broken", error: error || "closed" });
    });
  });
}

/** Sends one request after another to a server that is killed, reloaded and replaced. */
export async function requests({ sandbox, until, report, count, calm }: Context): Promise<void> {
  let last: LastAnswer | undefined;
  for (; !calm.aborted; await sleep(REQUEST_GAP_MS, calm)) {
    const ledgerLength = sandbox.ledger().length;
    const { reply } = await until(`${WEB} answers a request`, async () => ({
      reply: await request(sandbox.path(WEB_SOCKET)),
    }));
    if (last && reply) report(socketViolations(last, reply, sandbox.ledger()));
    if (reply?.kind !== "answered") continue;
    last = { ...reply, ledgerLength };
    count("requests to a held socket");
  }
}

/** Kills the server more often than chance would, so that even a short run has clients wait for its next run. */
export async function killedServer({ injector, random, until, repeat, lastCall }: Context): Promise<void> {
  await sleep(random.between(2000, 10_000), lastCall);
  await repeat(15_000, 45_000, async () => {
    const kill = (): Promise<boolean> => injector.kill({ kind: "program", path: WEB });
    await until(`${WEB} can be killed`, async () => lastCall.aborted || (await kill()));
  });
}

/** Freezes the server, with a client waiting, until `check` says that it accepts no connections. */
export async function stalledServer(context: Context): Promise<void> {
  const { sandbox, injector, poller, random, until, repeat, say, count, lastCall } = context;
  const isReplaced = (run: number): boolean =>
    sandbox.ledger().some((entry) => entry.kind === "start" && entry.path === WEB && entry.run > run);

  await sleep(random.between(10_000, 30_000), lastCall);
  await repeat(30_000, 90_000, async () => {
    const frozen = await injector.freezeReady(WEB);
    if (!frozen) return;
    const atMs = Date.now();
    say(`${WEB} is frozen until check names it`);
    const waiting = connect(sandbox.path(WEB_SOCKET)).on("error", () => {});
    const isNamed = (): boolean => poller.listedAtMs(ProblemKind.NOT_ACCEPTING) >= atMs;
    await until(`check says that ${WEB} accepts no connections`, () => isNamed() || isReplaced(frozen.run));
    if (isNamed()) count("stalled servers");
    frozen.thaw();
    waiting.destroy();
  });
}
