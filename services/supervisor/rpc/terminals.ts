// Children's terminals as the API shows them. Only an admin sees the secrets on a screen, or types.

import type { SupervisorService } from "../../../gen/heartwood/supervisor/v1/supervisor_pb.ts";
import type { SendKeysRequest } from "../../../gen/heartwood/supervisor/v1/terminals_pb.ts";
import { byToken, termsOf } from "../../../lib/access/tokens.ts";
import { childController, sleep } from "../../../lib/async/wait.ts";
import type { RpcError } from "../../../lib/rpc/errors.ts";
import type { Context, Handlers } from "../../../lib/rpc/handlers.ts";
import { exhausted, invalid, refusal } from "../../../lib/rpc/refusals.ts";
import { KEY_NAMES, sequenceOf } from "../../../lib/terminal/keys.ts";
import { INPUT_MODES } from "../../../lib/terminal/modes.ts";
import type { TerminalSize } from "../../../lib/terminal/size.ts";
import type { AppliedConfig } from "../config/applied-config.ts";
import type { Secrets } from "../config/secrets.ts";
import { targetOf } from "../operations/paths.ts";
import type { Run } from "../runs/run.ts";
import type { Runner } from "../runs/runner.ts";
import { framesOf } from "../runs/terminal/frames.ts";
import type { View } from "../runs/terminal/painter.ts";
import { type Mask, maskedRows, textAt } from "../runs/terminal/rows.ts";
import { MOST_WAITING_BYTES, type Terminal } from "../runs/terminal/terminal.ts";
import type { Driver } from "../state/driver.ts";
import type { Journal } from "../state/journal.ts";
import { exitOf } from "./wire.ts";

const MOST = { textBytes: 64 * 1024, keys: 50, watchers: 64 } as const;
/**
 * Programs take what arrives together for a paste, in which Enter submits nothing, and take Escape with another key
 * for Alt. So there is a pause after the text, and after each key.
 */
const PAUSE_MS = { text: 150, key: 20, escape: 100 } as const;
/** With the longest pauses, this is still less than a call's default deadline. */
const TAKE_WITHIN_MS = 2000;
/** A named token's typing is recorded at most this often for each run, since the dashboard sends every key by itself. */
const RECORD_EVERY_MS = 60_000;

type Api = Handlers<typeof SupervisorService>;

interface TerminalDeps {
  readonly driver: Driver;
  readonly applied: AppliedConfig;
  readonly journal: Journal;
  readonly secrets: Secrets;
  readonly runner: Runner;
}

interface Target {
  readonly run: Run;
  readonly terminal: Terminal;
}

function targetAt({ driver, applied, runner }: TerminalDeps, given: string): Target {
  const node = targetOf(driver.tree, given);
  const { path } = node.spec;
  if (node.spec.kind === "group")
    throw refusal("NOT_A_PROCESS", `${path} is not one process; name ${node.children[0] ?? "a child"}`);
  const run = runner.at(path)?.run;
  const terminal = run?.streams.terminal;
  if (run && terminal && !terminal.isClosed) return { run, terminal };
  if (applied.recipe(path)?.program.tty)
    throw refusal("NOT_RUNNING", `${path} is not running; \`heartwood why ${path}\` shows its last lines`);
  throw refusal("NO_TERMINAL", `${path} has no terminal; give it \`tty: true\``);
}

function watchedAt(deps: TerminalDeps, given: string): Target {
  const target = targetAt(deps, given);
  if (target.terminal.watchers < MOST.watchers) return target;
  throw exhausted("TOO_MANY_WATCHERS", `${target.run.path} has ${MOST.watchers} watchers already`);
}

/** A terminal that does not know its size gives 0. */
function sizeOf(given: TerminalSize | undefined): TerminalSize | undefined {
  return given && given.columns > 0 && given.rows > 0
    ? { columns: given.columns, rows: given.rows }
    : undefined;
}

function checkKeys({ text, keys }: SendKeysRequest): void {
  if (text === "" && keys.length === 0)
    throw invalid("NO_KEYS", "there is nothing to type; give a text or a key");
  if (Buffer.byteLength(text) > MOST.textBytes || keys.length > MOST.keys)
    throw invalid(
      "TOO_MANY_KEYS",
      `one call types at most ${MOST.textBytes / 1024} KB of text and ${MOST.keys} keys`,
    );
  const unknown = keys.find((key) => sequenceOf(key) === undefined);
  if (unknown !== undefined)
    throw invalid(
      "UNKNOWN_KEY",
      `"${unknown.slice(0, 40)}" is not a key that a terminal can send; the keys are ${KEY_NAMES}`,
    );
}

async function type({ run, terminal }: Target, { text, keys }: SendKeysRequest): Promise<void> {
  const notReading = (outcome: string): RpcError =>
    exhausted("NOT_READING", `${run.path} is not reading its terminal, so ${outcome}`);
  const send = async (input: string): Promise<void> => {
    if (terminal.isClosed) throw refusal("NOT_RUNNING", `${run.path} ended before all of it was typed`);
    const patience = childController();
    const taken = terminal.type(Buffer.from(input)).then(() => true);
    const isTaken = await Promise.race([taken, sleep(TAKE_WITHIN_MS, patience.signal)]);
    patience.abort();
    if (!isTaken)
      throw notReading("some of the input is waiting for it, and any further keys were not typed");
  };
  if (terminal.waitingBytes > MOST_WAITING_BYTES) throw notReading("nothing was typed");
  if (text !== "") await send(text);
  let pauseMs = text === "" ? 0 : PAUSE_MS.text;
  for (const key of keys) {
    if (pauseMs > 0) await sleep(pauseMs);
    const sequence = sequenceOf(key, terminal.emulator.modes.has(INPUT_MODES.applicationCursorKeys)) ?? "";
    await send(sequence);
    pauseMs = sequence === "\x1b" ? PAUSE_MS.escape : PAUSE_MS.key;
  }
}

/** `attachPipes` serves the children that have no terminal. */
export function terminalHandlers(
  deps: TerminalDeps,
  attachPipes: Api["attach"],
): Pick<Api, "getScreen" | "watchScreen" | "sendKeys" | "attach"> {
  const { applied, driver, journal, secrets } = deps;
  const maskFor = ({ caller }: Context): Mask | undefined =>
    caller.scope === "admin" ? undefined : secrets.mask;
  /** The end of the last call that types into each terminal. Calls take turns, so that their keys do not mix. */
  const turns = new WeakMap<Terminal, Promise<unknown>>();
  const recordedAtMs = new WeakMap<Terminal, Map<string, number>>();
  const record = ({ run, terminal }: Target, { caller }: Context): void => {
    const token = termsOf(caller).name;
    const times = recordedAtMs.get(terminal) ?? new Map<string, number>();
    if (!token || performance.now() - (times.get(token) ?? Number.NEGATIVE_INFINITY) < RECORD_EVERY_MS)
      return;
    recordedAtMs.set(terminal, times.set(token, performance.now()));
    journal.notice(`was typed into${byToken(token)}`, run.path, { token });
  };

  return {
    getScreen({ path, historyRows }, context) {
      const { run, terminal } = targetAt(deps, path);
      const { screen, size } = terminal.emulator;
      const above = Math.min(historyRows, screen.baseY);
      const mask = maskFor(context);
      const masked = mask && maskedRows(screen, size.columns, [-above, size.rows - 1], mask);
      const rows = Array.from({ length: above + size.rows }, (_, at) =>
        (masked?.get(at - above) ?? textAt(screen, at - above)).trimEnd(),
      );
      const cursor = { cursorRow: screen.cursorY, cursorColumn: Math.min(screen.cursorX, size.columns - 1) };
      return { run: run.id, size, history: rows.slice(0, above), lines: rows.slice(above), ...cursor };
    },

    async *watchScreen({ path, size, withInputModes, noFollow }, context) {
      const { run, terminal } = watchedAt(deps, path);
      const view = { size: sizeOf(size), types: withInputModes, mask: maskFor(context) };
      for await (const frame of framesOf(terminal, view, context.signal)) {
        yield { run: run.id, ...frame };
        if (noFollow) return;
      }
    },

    async sendKeys(request, context) {
      checkKeys(request);
      const target = targetAt(deps, request.path);
      const { run, terminal } = target;
      if (request.run !== 0 && request.run !== run.id)
        throw refusal(
          "OTHER_RUN",
          `${run.path} has restarted since run ${request.run}, so nothing was typed`,
        );
      record(target, context);
      const typed = (turns.get(terminal) ?? Promise.resolve()).then(() =>
        context.signal.aborted ? undefined : type(target, request),
      );
      turns.set(
        terminal,
        typed.catch(() => {}),
      );
      await typed;
      return { run: run.id };
    },

    async *attach(requests, context) {
      const incoming = requests[Symbol.asyncIterator]();
      const first = await incoming.next();
      const all = (async function* () {
        for (let next = first; !next.done; next = await incoming.next()) yield next.value;
      })();
      if (first.done || !applied.recipe(targetOf(driver.tree, first.value.path).spec.path)?.program.tty)
        return yield* attachPipes(all, context);

      const target = watchedAt(deps, first.value.path);
      const { run, terminal } = target;
      const view: View = { size: sizeOf(first.value.size), types: true };
      const over = childController(context.signal);
      over.signal.addEventListener("abort", () => terminal.sizeFor(view, undefined));
      const feed = async (): Promise<void> => {
        for await (const { stdin, size } of all) {
          if (over.signal.aborted) return;
          view.size = sizeOf(size) ?? view.size;
          terminal.sizeFor(view, view.size);
          if (size) terminal.changed.notify();
          if (stdin.length === 0) continue;
          record(target, context);
          await terminal.type(stdin);
        }
      };
      try {
        feed().catch(() => over.abort());
        yield { message: { case: "run", value: run.id } };
        for await (const { drawing } of framesOf(terminal, view, over.signal))
          yield { message: { case: "stdout", value: drawing } };
        if (!terminal.isClosed) return;
        yield { message: { case: "eof", value: true } };
        yield { message: { case: "exit", value: exitOf(run.exit ?? { kind: "unknown" }) } };
      } finally {
        over.abort();
      }
    },
  };
}
