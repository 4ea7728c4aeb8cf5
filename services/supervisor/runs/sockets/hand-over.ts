// What a run's spawn needs so that its program finds the held sockets.
import { existsSync, fstatSync, statSync } from "node:fs";
import { dirname, join } from "node:path";
import { hold } from "../../../../lib/instance/held-modules.ts";
import { thisInstallation } from "../../../../lib/instance/installation.ts";
import type { Sockets, SpawnRequest, User } from "../../../../lib/os/os.ts";
import type { SocketAddress } from "../../../../lib/os/sockets.ts";
import { HANDOVER_VARIABLE, type Handover } from "../../../../lib/preload/handover.ts";
import type { Recipe } from "../../config/recipes.ts";

const FIRST_FD = 3;
/**
 * Node.js keeps its inherited descriptors from its subprocesses, but looks no further than the first gap after 15. So
 * copies up here pass through npm, and through any other Node.js program that starts the server.
 */
const FIRST_COPY = 40;
const COPIES = 4;

function isReadableByAll(path: string, bit = 0o004): boolean {
  return (
    (statSync(path).mode & bit) !== 0 && (dirname(path) === path || isReadableByAll(dirname(path), 0o001))
  );
}

/** The script that a run's Node.js loads first. */
interface Preload {
  readonly file: string;
  readonly text: () => string;
}

export function holdPreload(): Preload {
  const file = join(thisInstallation().folder, "listen.cjs");
  return { file, text: hold(file) };
}

/** A run gets the preload's text if the installation has been removed, or if its user cannot read Heartwood's files. */
function preloadOption({ file, text }: Preload, user: User | undefined): string {
  if (existsSync(file) && (!user || user.uid === process.geteuid?.() || isReadableByAll(file)))
    return `--require "${file.replace(/["\\]/g, "\\$&")}"`;
  const prelude = 'import { createRequire } from "node:module"; const require = createRequire("/");';
  return `--import data:text/javascript;base64,${Buffer.from(prelude + text()).toString("base64")}`;
}

export function handOver(
  system: Sockets,
  preload: Preload,
  request: SpawnRequest,
  { program }: Recipe,
  held: readonly { readonly address: SocketAddress; readonly fd: number }[],
): SpawnRequest {
  const sockets = held.map(({ address, fd }, index) => ({
    address,
    inode: fstatSync(fd).ino,
    fds: Array.from({ length: COPIES }, (_, copy) => FIRST_COPY + index * COPIES + copy),
  }));
  const option = preloadOption(preload, request.user);
  const { signal: stopSignal, timeoutMs: stopTimeoutMs } = program.stop;
  const env = {
    // As with systemd, the sockets are named after their unit, unless the config's `env` names them.
    LISTEN_FDNAMES: held.map(() => program.path.split("/").at(-1)).join(":"),
    ...request.env,
    [HANDOVER_VARIABLE]: JSON.stringify({ sockets, stopSignal, stopTimeoutMs, option } satisfies Handover),
    NODE_OPTIONS: `${option} ${request.env.NODE_OPTIONS ?? ""}`.trim(),
  };
  const copies = sockets.flatMap(({ fds }, index) => fds.map((fd) => ({ fd, of: FIRST_FD + index })));
  const argv = typeof program.command === "string" ? system.shellCommand(program.command) : request.argv;
  return system.handOver(
    { ...request, argv, env, copies },
    held.map(({ fd }) => fd),
  );
}
