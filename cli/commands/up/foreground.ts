import { timestampNow } from "@bufbuild/protobuf/wkt";
import { type Event, EventKind, Role } from "../../../gen/heartwood/supervisor/v1/supervisor_pb.ts";
import { Launcher } from "../../../launcher/launcher.ts";
import { sleep } from "../../../lib/async/wait.ts";
import { adminOf } from "../../../lib/client/instance.ts";
import { type Config, programsOf } from "../../../lib/config/types.ts";
import { messageOf } from "../../../lib/errors.ts";
import { gatewayUrl } from "../../../lib/instance/endpoints.ts";
import { joinInitSystem } from "../../../lib/instance/init-system.ts";
import type { Mode } from "../../../lib/instance/launcher-protocol.ts";
import { Connection } from "../../connection.ts";
import { CommandError } from "../../exit.ts";
import type { Claimed } from "../../instance/claim.ts";
import { eventText, followEvents } from "../../output/event-lines.ts";
import { followLogs, Prefixer, reportSkipped } from "../../output/log-lines.ts";
import { inert, offer, paint, print } from "../../output/terminal.ts";
import { periodOf } from "../../period.ts";

const OWN_ROLES = [Role.SERVICE, Role.SUPERVISOR_SERVICE, Role.POOL, Role.WORKER, Role.JOB, Role.JOB_RUN];
const OWN_NAME = "heartwood";
/** How long the last lines get to arrive once the supervisor has gone. */
const LAST_LINES_MS = 100;

/** Heartwood's own processes are worth a line only when something is wrong with them. */
function isNews({ role, kind }: Event): boolean {
  if (kind === EventKind.READY || kind === EventKind.STOPPING) return false;
  return !OWN_ROLES.includes(role) || kind === EventKind.FAILED || kind === EventKind.NOTICE;
}

export async function upInForeground(claimed: Claimed, mode: Mode, config: Config): Promise<void> {
  const { folder } = claimed;
  const since = new Date();
  const widths = programsOf(config.root).map(
    ({ path, replicas }) => (replicas === null ? path : `${path}.${replicas}`).length,
  );
  const prefixer = new Prefixer(Math.max(OWN_NAME.length, ...widths));
  const say = (text: string): void => print(prefixer.line(timestampNow(), OWN_NAME, text, "bold").trimEnd());
  const ended = new AbortController();
  let connection: Connection | undefined;

  const show = (): void => {
    const endpoints = folder.readInstance();
    if (connection || !endpoints) return;
    connection = new Connection(
      { endpoints, ...adminOf(folder) },
      {
        folder,
        isRunning: async () => !ended.signal.aborted,
      },
    );
    const onEvents = async (events: Event[]): Promise<void> => {
      await offer(
        events
          .filter(isNews)
          .map((event) => prefixer.line(event.time, OWN_NAME, paint("dim", eventText(event)), "bold"))
          .join(""),
      );
    };
    const logs = followLogs(
      connection,
      { path: "", lines: undefined, since },
      async (batch) => {
        reportSkipped(batch);
        await offer(prefixer.lines(batch.lines));
      },
      ended.signal,
    );
    // The children matter more than the view of them, so losing it ends nothing.
    for (const view of [logs, followEvents(connection, periodOf({ since }), onEvents, ended.signal)]) {
      view.catch((error) => say(`output is no longer shown: ${inert(messageOf(error))}`));
    }
  };

  const init = await joinInitSystem(say);
  let announced = false;
  const launcher = new Launcher({
    ...claimed,
    detached: false,
    onMessage(message) {
      if (message.type === "notice") say(message.text);
      if (message.type === "listening") show();
      if (message.type !== "started" || announced || !connection) return;
      announced = true;
      init?.ready();
      say(
        `Heartwood is up at ${gatewayUrl(connection.endpoints)}. \`heartwood status\` shows the tree, and Ctrl-C stops it.`,
      );
    },
  });
  const hasTerminal = process.platform === "win32" || process.stdout.isTTY || process.stderr.isTTY;
  // On Windows SIGHUP is the console's closing. That kills us within seconds, and the supervisor finishes alone.
  for (const signal of ["SIGINT", "SIGTERM", "SIGHUP", "SIGBREAK"]) {
    process.on(signal, () => {
      // With no terminal there is none to hang up, as under nohup.
      if (signal === "SIGHUP" && !hasTerminal) return;
      init?.stopping();
      if (launcher.onSignal(signal) === "shutdown" && signal === "SIGINT")
        say("Stopping. Another Ctrl-C kills everything at once.");
    });
  }
  // Node.js ignores the signal that would end another program under `| head`.
  process.stdout.once("error", () => launcher.onSignal("SIGPIPE"));

  const { exitCode, message } = await launcher.run(mode);
  init?.stopping();
  await sleep(LAST_LINES_MS);
  ended.abort();
  connection?.close();
  if (exitCode !== 0) throw new CommandError(message, exitCode);
  say("Everything has stopped.");
}
