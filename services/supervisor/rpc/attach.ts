import type { MessageInitShape } from "@bufbuild/protobuf";
import type {
  AttachRequest,
  AttachResponseSchema,
} from "../../../gen/heartwood/supervisor/v1/supervisor_pb.ts";
import { childController } from "../../../lib/async/wait.ts";
import { invalid, refusal } from "../../../lib/rpc/refusals.ts";
import type { AppliedConfig } from "../config/applied-config.ts";
import { targetOf } from "../operations/paths.ts";
import { Attachment } from "../runs/attachment.ts";
import type { Runner } from "../runs/runner.ts";
import type { Driver } from "../state/driver.ts";
import { ancestorsOf, isUp, restsOver, type Tree } from "../tree/model.ts";
import { slotFor } from "./client-slots.ts";
import { exitOf } from "./wire.ts";

interface AttachDeps {
  readonly driver: Driver;
  readonly applied: AppliedConfig;
  readonly runner: Runner;
}

function canStart(tree: Tree, path: string): boolean {
  const node = tree.nodes.get(path);
  return (
    node !== undefined && [node, ...ancestorsOf(tree, node)].every(({ held, leaving }) => !held && !leaving)
  );
}

/** Takes the child for this attachment, and returns what gives it up again. */
function claim({ driver, runner, applied }: AttachDeps, given: string, attachment: Attachment): () => void {
  const node = targetOf(driver.tree, given);
  const { path } = node.spec;
  const stdin = applied.recipe(path)?.program.stdin;
  if (node.spec.kind === "group")
    throw refusal("NOT_A_PROCESS", `${path} is not one process; attach to ${node.children[0] ?? "a child"}`);
  if (stdin !== "open" && stdin !== "attach")
    throw refusal(
      "STDIN_CLOSED",
      `${path} has no stdin; give it \`stdin: open\`, \`stdin: attach\` or \`tty: true\``,
    );
  const run = runner.at(path)?.run;
  const taken = stdin === "attach" ? runner.claims.has(path) : run?.streams.attachment;
  const hint =
    stdin === "attach" && applied.child(path)?.path === path ? "; `max_clients` allows more at once" : "";
  if (taken) throw refusal("ALREADY_ATTACHED", `another client is attached to ${path}${hint}`);
  if (stdin === "open") {
    if (!run || !isUp(node.phase)) throw refusal("NOT_RUNNING", `${path} is not running`);
    run.streams.attach(attachment, run.id);
    return () => run.streams.detach();
  }
  const [rest] = restsOver(driver.tree, path);
  if (rest) throw refusal("NOT_RUNNING", `${path} is resting because ${rest.reason}`);
  if (!canStart(driver.tree, path))
    throw refusal("NOT_RUNNING", `${path} is stopped; \`heartwood start ${path}\` lets clients attach`);
  runner.claims.set(path, attachment);
  driver.dispatch({ type: "attach", path, what: "a client attached" });
  return () => {
    if (runner.claims.get(path) !== attachment) return;
    runner.claims.delete(path);
    runner.runs.get(attachment.run ?? 0)?.run.streams.detach();
    attachment.endInput();
    driver.dispatch({ type: "detach", path, what: "its client went away" });
  };
}

export async function* attach(
  deps: AttachDeps,
  requests: AsyncIterable<AttachRequest>,
  callSignal: AbortSignal,
): AsyncGenerator<MessageInitShape<typeof AttachResponseSchema>> {
  const incoming = requests[Symbol.asyncIterator]();
  const first = await incoming.next();
  if (first.done) throw invalid("NO_PATH", "the first message must name a path");
  const attachment = new Attachment();
  const { driver, runner } = deps;
  const { path } = slotFor(driver.tree, targetOf(driver.tree, first.value.path), (each) =>
    runner.claims.has(each),
  ).spec;
  const release = claim(deps, path, attachment);
  const endsInput = runner.claims.get(path) === attachment;
  const over = childController(callSignal);
  const { signal } = over;
  const feed = async (): Promise<void> => {
    for (
      let next: IteratorResult<AttachRequest> = first;
      !next.done && !signal.aborted;
      next = await incoming.next()
    )
      await attachment.write(next.value.stdin);
    // A child with `stdin: open` keeps its stdin for the next client.
    if (endsInput) attachment.endInput();
  };
  const isWaiting = (): boolean => attachment.run === undefined && attachment.end === undefined;
  void driver.stepped
    .until(() => !isWaiting() || !canStart(driver.tree, path), signal)
    .then(() => {
      if (isWaiting()) attachment.finish({ problem: "it was stopped or removed while it waited" });
    });
  try {
    await attachment.changed.until(() => !isWaiting(), signal);
    if (attachment.run !== undefined) {
      feed().catch(() => over.abort());
      yield { message: { case: "run", value: attachment.run } };
    }
    while (
      (await attachment.changed.until(() => attachment.hasOutput || attachment.end !== undefined, signal)) &&
      attachment.hasOutput
    ) {
      yield { message: { case: "stdout", value: attachment.take() } };
    }
    if (!attachment.end) return;
    if ("problem" in attachment.end)
      throw refusal("CANNOT_START", `${first.value.path} could not start: ${attachment.end.problem}`);
    yield { message: { case: "eof", value: true } };
    yield { message: { case: "exit", value: exitOf(attachment.end.exit) } };
  } finally {
    over.abort();
    release();
  }
}
