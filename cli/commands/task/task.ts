import { type Command, Option } from "commander";
import { durationMs, wholeNumber, withClientOptions } from "../../options.ts";

const POOL = "a name in the config's worker_pools";
const ID = "as `task submit` printed it";
const NAME = "with --all, only the tasks with this name";
const GROUP = "with --all, only the tasks of this group";
const STATES = ["queued", "delayed", "running", "succeeded", "dead", "cancelled"];

/** The code behind these commands is loaded only when one runs, which keeps the others quick to start. */
export function taskCommand(program: Command): void {
  const task = program.command("task").description("submit tasks to a pool, and follow them");
  const rawOption = (): Option =>
    new Option("--raw", "print a result that is bytes or a string as it is, not as JSON").conflicts("json");

  withClientOptions(
    task
      .command("submit")
      .argument("<pool>", POOL)
      .argument("<name>", "the task's name, which for a module is an exported function's")
      .description("queue tasks, and print one id a line")
      .addOption(new Option("--data <json>", "the payload (default: null)").conflicts(["from", "bytes"]))
      .addOption(new Option("--from <file>", "one task for each line of JSON; - is stdin").conflicts("bytes"))
      .option("--bytes <file>", "the payload is this file's bytes; - is stdin")
      .option("--wait", "print one JSON result a line instead, in input order")
      .addOption(rawOption())
      .option("--priority <n>", "higher goes first (default: 0)", wholeNumber(-(2 ** 31), 2 ** 31 - 1))
      .option("--key <key>", "an idempotency key; with --from, each task's is KEY:LINE")
      .option(
        "--group <group>",
        "its tenant or conversation; groups take turns, and max_per_group bounds each",
      )
      .option("--delay <duration>", "start no sooner than this from now", durationMs),
  ).action(async (pool, name, options) => (await import("./submit.ts")).submit(pool, name, options));

  withClientOptions(
    task.command("get").argument("<id>", ID).description("show a task, with what its last attempt logged"),
  ).action(async (id, options) => (await import("./inspect.ts")).get(id, options));

  withClientOptions(
    task
      .command("wait")
      .argument("<id...>", ID)
      .description("wait for tasks, and print their results")
      .addOption(rawOption()),
  ).action(async (ids, options) => (await import("./results.ts")).wait(ids, options));

  const oneOrAll = (verb: "cancel" | "retry" | "discard", state: string): Command =>
    task
      .command(verb)
      .argument("[id]", ID)
      .option("--pool <pool>", "the pool for --all, which may be a removed one")
      .option("--all", `every ${state} task of the pool`)
      .option("--name <name>", NAME)
      .option("--group <group>", GROUP)
      .action(async (id, options) => (await import("./change.ts")).change(verb, id, options));
  withClientOptions(oneOrAll("cancel", "waiting").description("end a task that is waiting or running"));
  withClientOptions(
    oneOrAll("retry", "dead")
      .description("queue a dead or cancelled task again")
      .option("--to <pool>", "with --all, queue them in this pool instead, under new ids"),
  );
  const lost = new Option("--lost", "with --pool, give up on the tasks that its Redis has lost");
  withClientOptions(
    oneOrAll("discard", "dead")
      .description("forget a dead task, which is otherwise kept until it is retried")
      .addOption(lost.conflicts(["all", "name", "group"])),
  );

  withClientOptions(
    task
      .command("move")
      .description("move the waiting tasks of a removed or stopped pool to another, under new ids")
      .requiredOption("--pool <pool>", "the pool that has them")
      .requiredOption("--all", "every waiting task of the pool")
      .option("--name <name>", NAME)
      .option("--group <group>", GROUP)
      .requiredOption("--to <pool>", "the pool that takes them"),
  ).action(async (options) => (await import("./change.ts")).move(options));

  withClientOptions(
    task
      .command("list")
      .argument("<pool>", POOL)
      .description("list a pool's tasks, oldest first")
      .addOption(new Option("--state <state>", "only those in this state").choices(STATES))
      .option("--name <name>", "only those with this name")
      .option("--group <group>", "only those of this group")
      .option("-n, --limit <n>", "no more than this many", wholeNumber(1, Number.MAX_SAFE_INTEGER)),
  ).action(async (pool, options) => (await import("./inspect.ts")).list(pool, options));
}
