import {
  CancelTaskResponseSchema,
  ChangeTasksResponseSchema,
  DiscardLostTasksResponseSchema,
  DiscardTaskResponseSchema,
  RetryTaskResponseSchema,
  TaskAction,
} from "../../../gen/heartwood/pool/v1/pool_pb.ts";
import { messageOf } from "../../../lib/errors.ts";
import { capitals } from "../../../lib/rpc/enums.ts";
import { changeInPages } from "../../../lib/tasks/client.ts";
import { CommandError, EXIT, exitCodeOf } from "../../exit.ts";
import type { ClientOptions } from "../../options.ts";
import { inert, print, printJson } from "../../output/terminal.ts";
import { withPoolClient } from "./client.ts";

interface ChangeOptions extends ClientOptions {
  readonly pool?: string;
  readonly all?: boolean;
  readonly name?: string;
  readonly group?: string;
  readonly to?: string;
  readonly lost?: boolean;
}

const WORDS = {
  [TaskAction.CANCEL]: { state: "waiting", done: "cancelled" },
  [TaskAction.RETRY]: { state: "dead", done: "queued again" },
  [TaskAction.DISCARD]: { state: "dead", done: "discarded" },
  [TaskAction.MOVE]: { state: "waiting", done: "moved" },
} as const;

const ONE = {
  cancel: CancelTaskResponseSchema,
  retry: RetryTaskResponseSchema,
  discard: DiscardTaskResponseSchema,
};

function refuse(message: string): never {
  throw new CommandError(message, EXIT.usage);
}

function checkOnlyId(options: ChangeOptions): void {
  const flag = (["pool", "all", "name", "group", "to", "lost"] as const).find(
    (each) => options[each] !== undefined,
  );
  if (flag) refuse(`--${flag} cannot go with a task's id`);
}

async function changeAll(action: keyof typeof WORDS, options: ChangeOptions): Promise<void> {
  const { pool, all, name, group, to: toPool } = options;
  if (!pool || !all) refuse("give a task's id, or --pool POOL with --all");
  // An unset shell variable must not widen the change to every task.
  for (const flag of ["name", "group", "to"] as const) if (options[flag] === "") refuse(`--${flag} is empty`);
  const { state, done } = WORDS[action];
  let count = 0;
  const summary = (): string =>
    `${count} ${state} ${count === 1 ? "task" : "tasks"} of pool ${pool} ${count === 1 ? "was" : "were"} ${done}` +
    (toPool ? ` ${action === TaskAction.MOVE ? "to" : "in"} pool ${toPool}` : "");
  await withPoolClient(options, async (client) => {
    try {
      for await (const changed of changeInPages(client, { pool, action, name, group, toPool }))
        count += changed;
    } catch (error) {
      if (count === 0) throw error;
      throw new CommandError(`${messageOf(error)}\nbefore that, at least ${summary()}`, exitCodeOf(error));
    }
  });
  if (options.json) printJson(ChangeTasksResponseSchema, { count });
  else print(summary());
}

async function discardLost(options: ChangeOptions): Promise<void> {
  const pool = options.pool || refuse("--lost needs --pool POOL");
  const response = await withPoolClient(options, (client) => client.discardLostTasks({ pool }));
  if (options.json) printJson(DiscardLostTasksResponseSchema, response);
  else
    print(
      response.loss
        ? `Pool ${pool} has given up on ${inert(response.loss)}`
        : `Pool ${pool} has lost no task`,
    );
}

/** Changes the task with this id, or else all that the options select. */
export async function change(
  verb: keyof typeof ONE,
  id: string | undefined,
  options: ChangeOptions,
): Promise<void> {
  const action = TaskAction[capitals(verb)];
  if (id === undefined) return options.lost ? discardLost(options) : changeAll(action, options);
  checkOnlyId(options);
  const response = await withPoolClient<object>(options, (client) => client[`${verb}Task`]({ id }));
  if (options.json) printJson(ONE[verb], response);
  else print(`${id} is ${WORDS[action].done}`);
}

export function move(options: ChangeOptions): Promise<void> {
  return changeAll(TaskAction.MOVE, options);
}
