import { timestampNow } from "@bufbuild/protobuf/wkt";
import { ListChildrenResponseSchema } from "../../../gen/heartwood/supervisor/v1/supervisor_pb.ts";
import { sleep } from "../../../lib/async/wait.ts";
import { isInterruption } from "../../../lib/rpc/errors.ts";
import type { Connection } from "../../connection.ts";
import { EXIT } from "../../exit.ts";
import { exitWithReader } from "../../output/reader.ts";
import { Screen } from "../../output/screen.ts";
import { canRedraw, jsonOf, write } from "../../output/terminal.ts";
import { localTime, toTheSecond } from "../../output/time.ts";
import { supervisorOf } from "../../supervisor.ts";
import { readTree, renderTree, type Tree } from "./tree.ts";

interface WatchOptions {
  readonly path: string | undefined;
  readonly json: boolean | undefined;
  readonly intervalMs: number;
}

/** The tree at each interval, or undefined while the supervisor is away. It ends when a local instance does. */
async function* pollTree(
  connection: Connection,
  first: Tree,
  { path, intervalMs }: WatchOptions,
): AsyncGenerator<Tree | undefined> {
  const supervisor = await supervisorOf(connection);
  yield first;
  for (;;) {
    await sleep(intervalMs);
    // Once the lock is free, the port may be anyone's, and must not be sent the token.
    if ((await connection.local?.isRunning()) === false) return;
    yield await readTree(supervisor, path).catch((error) => {
      if (isInterruption(error)) return undefined;
      throw error;
    });
  }
}

async function redraw(trees: AsyncIterable<Tree | undefined>): Promise<void> {
  const screen = new Screen(() => process.exit(EXIT.done));
  let [lines, seenAt] = [(): string[] => [], ""];
  try {
    for await (const tree of trees) {
      if (tree) [lines, seenAt] = [() => renderTree(tree).split("\n"), toTheSecond(timestampNow())];
      screen.show({ lines, footer: tree ? seenAt : `No answer from the supervisor since ${seenAt}` });
    }
  } finally {
    screen.close();
  }
}

async function append(trees: AsyncIterable<Tree | undefined>, { json }: WatchOptions): Promise<void> {
  exitWithReader();
  let wasAway = false;
  for await (const tree of trees) {
    if (tree && json) await write(`${jsonOf(ListChildrenResponseSchema, tree)}\n`);
    else if (tree) await write(`${localTime(timestampNow())}\n${renderTree(tree)}\n\n`);
    else if (!wasAway) console.error("heartwood: no answer from the supervisor; still watching");
    wasAway = !tree;
  }
}

export async function watchTree(connection: Connection, first: Tree, options: WatchOptions): Promise<void> {
  const trees = pollTree(connection, first, options);
  await (canRedraw(process.stdout) && !options.json ? redraw(trees) : append(trees, options));
  console.error("Heartwood is down.");
}
