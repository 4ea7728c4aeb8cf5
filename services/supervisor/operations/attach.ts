import type { MessageInitShape } from "@bufbuild/protobuf";
import type {
  AttachRequest,
  AttachResponseSchema,
} from "../../../gen/heartwood/supervisor/v1/supervisor_pb.ts";
import { childController } from "../../../lib/async/wait.ts";
import { RpcError, Status } from "../../../lib/rpc/errors.ts";
import type { Parts } from "../parts.ts";
import { Bridge } from "../process/bridge.ts";
import { exitOf } from "../rpc/wire.ts";
import { ancestorsOf, isUp, type Tree } from "../tree/model.ts";
import { refusal, targetOf } from "./paths.ts";

function canStart(tree: Tree, path: string): boolean {
  const node = tree.nodes.get(path);
  return (
    node !== undefined && [node, ...ancestorsOf(tree, node)].every(({ held, leaving }) => !held && !leaving)
  );
}

/** Takes the child for this bridge, and returns what gives it up again. */
function claim({ driver, runner, catalog }: Parts, given: string, bridge: Bridge): () => void {
  const node = targetOf(driver.tree, given);
  const { path } = node.spec;
  const stdin = catalog.recipe(path)?.program.stdin;
  if (node.spec.kind === "group")
    throw refusal("NOT_A_PROCESS", `${path} is not one process; attach to ${node.children[0] ?? "a child"}`);
  if (stdin !== "open" && stdin !== "attach")
    throw refusal("STDIN_CLOSED", `${path} has no stdin; give it \`stdin: open\` or \`stdin: attach\``);
  const run = runner.at(path)?.run;
  const taken = stdin === "attach" ? runner.claims.has(path) : run?.streams.bridge;
  if (taken) throw refusal("ALREADY_ATTACHED", `another client is attached to ${path}`);
  if (stdin === "open") {
    if (!run || !isUp(node.phase)) throw refusal("NOT_RUNNING", `${path} is not running`);
    run.streams.attach(bridge, run.id);
    return () => run.streams.detach();
  }
  if (!canStart(driver.tree, path))
    throw refusal("NOT_RUNNING", `${path} is stopped; \`heartwood start ${path}\` lets clients attach`);
  runner.claims.set(path, bridge);
  driver.dispatch({ type: "attach", path, what: "a client attached" });
  return () => {
    if (runner.claims.get(path) !== bridge) return;
    runner.claims.delete(path);
    runner.runs.get(bridge.run ?? 0)?.run.streams.detach();
    bridge.endInput();
    driver.dispatch({ type: "detach", path, what: "its client went away" });
  };
}

export async function* attach(
  parts: Parts,
  requests: AsyncIterable<AttachRequest>,
  callSignal: AbortSignal,
): AsyncGenerator<MessageInitShape<typeof AttachResponseSchema>> {
  const incoming = requests[Symbol.asyncIterator]();
  const first = await incoming.next();
  if (first.done)
    throw new RpcError(Status.INVALID_ARGUMENT, "NO_PATH", "the first message must name a path");
  const bridge = new Bridge();
  const release = claim(parts, first.value.path, bridge);
  const { driver, runner } = parts;
  const { path } = targetOf(driver.tree, first.value.path).spec;
  const endsInput = runner.claims.get(path) === bridge;
  const over = childController(callSignal);
  const { signal } = over;
  const feed = async (): Promise<void> => {
    for (
      let next: IteratorResult<AttachRequest> = first;
      !next.done && !signal.aborted;
      next = await incoming.next()
    )
      await bridge.write(next.value.stdin);
    // A child with `stdin: open` keeps its stdin for the next client.
    if (endsInput) bridge.endInput();
  };
  const isWaiting = (): boolean => bridge.run === undefined && bridge.end === undefined;
  void driver.stepped
    .until(() => !isWaiting() || !canStart(driver.tree, path), signal)
    .then(() => {
      if (isWaiting()) bridge.finish({ problem: "it was stopped or removed while it waited" });
    });
  try {
    await bridge.changed.until(() => !isWaiting(), signal);
    if (bridge.run !== undefined) {
      feed().catch(() => over.abort());
      yield { message: { case: "run", value: bridge.run } };
    }
    while (
      (await bridge.changed.until(() => bridge.hasOutput || bridge.end !== undefined, signal)) &&
      bridge.hasOutput
    ) {
      yield { message: { case: "stdout", value: bridge.take() } };
    }
    if (!bridge.end) return;
    if ("problem" in bridge.end)
      throw refusal("CANNOT_START", `${first.value.path} could not start: ${bridge.end.problem}`);
    yield { message: { case: "eof", value: true } };
    yield { message: { case: "exit", value: exitOf(bridge.end.exit) } };
  } finally {
    over.abort();
    release();
  }
}
