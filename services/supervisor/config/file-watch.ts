import { realpathSync } from "node:fs";
import { basename, dirname, extname, isAbsolute, relative, resolve, sep } from "node:path";
import { childController } from "../../../lib/async/wait.ts";
import { resolveIn } from "../../../lib/config/paths.ts";
import { type Config, type ProgramConfig, programsOf } from "../../../lib/config/types.ts";
import { formatDuration } from "../../../lib/config/units.ts";
import { attempt, messageOf } from "../../../lib/errors.ts";
import type { Driver } from "../state/driver.ts";
import type { Journal } from "../state/journal.ts";
import type { AppliedConfig } from "./applied-config.ts";

/** A save, a checkout or a build touches many files, and should restart a child once. */
const QUIET_MS = 200;
/** Changes that never let up must not put the restart off for ever. */
const LONGEST_BURST_MS = 1500;
/** A change this soon after a restart may be the child's own doing, so each in a row waits twice as long. */
const SELF_CHANGE_MS = 2000;
const LONGEST_QUIET_MS = 60_000;
const SUSPICIOUS_QUIET_MS = 3000;
const SYMLINK_POLL_MS = 1000;
const SKIPPED_FOLDERS = new Set([".git", "node_modules", "__pycache__"]);

interface WatchFilesDeps {
  readonly applied: AppliedConfig;
  readonly driver: Driver;
  readonly journal: Journal;
  readonly stateDir: string;
}

/** Whether Heartwood itself writes this file. Watching it would restart a child for printing. */
function ownFileTest(config: Config, stateDir: string): (file: string) => boolean {
  const logs = programsOf(config.root).flatMap(({ logs }) =>
    logs.file === null ? [] : [resolveIn(config.folder, logs.file)],
  );
  const isCopyOf = (file: string, log: string): boolean =>
    dirname(file) === dirname(log) &&
    basename(file).replace(/(\.\d+)?(\+\d+)?(\.[^.+]*)?$/, "") === basename(log, extname(log));
  return (file) =>
    `${file}${sep}`.startsWith(`${stateDir}${sep}`) ||
    logs.some((log) => extname(file) === extname(log) && isCopyOf(file, log));
}

function targetOf(path: string): string | undefined {
  return attempt(() => realpathSync.native(path));
}

/** A pattern with no "/" is for a name at any depth. Any other is for a path, from the config's folder unless it is absolute. */
async function ignoreTest(folder: string, given: readonly string[]): Promise<(file: string) => boolean> {
  const { default: picomatch } = await import("picomatch");
  const patterns = given.map((pattern) => pattern.replace(/(?<=[^/])\/$/, ""));
  const testOf = (isWanted: (pattern: string) => boolean) =>
    picomatch(patterns.filter(isWanted), { dot: true });
  const byName = testOf((pattern) => !pattern.includes("/"));
  const byAbsolute = testOf(isAbsolute);
  const byRelative = testOf((pattern) => pattern.includes("/") && !isAbsolute(pattern));
  const slashed = (path: string): string => path.replaceAll(sep, "/");
  return (file) =>
    byName(basename(file)) || byAbsolute(slashed(file)) || byRelative(slashed(relative(folder, file)));
}

async function watchProgram(
  { applied, driver, journal, stateDir }: WatchFilesDeps,
  program: ProgramConfig,
  signal: AbortSignal,
): Promise<void> {
  const { watch } = await import("chokidar");
  const { folder } = applied.config;
  const isIgnored = await ignoreTest(folder, program.watchIgnore);
  if (signal.aborted) return;
  const roots = program.watch.map((path) => resolveIn(folder, path));
  const pidFile = program.pidFile === null ? undefined : resolveIn(folder, program.pidFile);
  const isOwn = ownFileTest(applied.config, stateDir);
  const watcher = watch(roots, {
    ignoreInitial: true,
    ignored: (file) =>
      isOwn(file) ||
      file === pidFile ||
      ((SKIPPED_FOLDERS.has(basename(file)) || isIgnored(resolve(file))) &&
        !roots.some((root) => `${root}${sep}`.startsWith(`${resolve(file)}${sep}`))),
  });
  let timer: NodeJS.Timeout | undefined;
  let quietMs = QUIET_MS;
  let dueByMs = 0;
  let restartedAtMs = Number.NEGATIVE_INFINITY;
  watcher.on("all", (_, file) => {
    const name = relative(folder, file) || ".";
    if (timer === undefined) {
      quietMs =
        performance.now() - restartedAtMs < SELF_CHANGE_MS
          ? Math.min(quietMs * 2, LONGEST_QUIET_MS)
          : QUIET_MS;
      dueByMs = performance.now() + Math.max(quietMs, LONGEST_BURST_MS);
      if (quietMs > SUSPICIOUS_QUIET_MS)
        journal.notice(
          `seems to change ${name} itself, so its restart waits ${formatDuration(quietMs)}`,
          program.path,
        );
    }
    clearTimeout(timer);
    timer = setTimeout(
      () => {
        [timer, restartedAtMs] = [undefined, performance.now()];
        driver.post({ type: "refresh", path: program.path, what: `the watched path ${name} changed` });
      },
      Math.max(Math.min(quietMs, dueByMs - performance.now()), 0),
    );
  });
  watcher.once("ready", () =>
    journal.notice(`is restarted when ${program.watch.join(" or ")} changes`, program.path),
  );
  // A watcher does not notice when a symbolic link is pointed elsewhere, so the links' targets are polled.
  let targets = roots.map(targetOf);
  const following = setInterval(() => {
    const before = targets;
    targets = roots.map(targetOf);
    const moved = roots.find(
      (_, index) => before[index] && targets[index] && before[index] !== targets[index],
    );
    if (moved === undefined) return;
    driver.post({
      type: "refresh",
      path: program.path,
      what: `the watched path ${relative(folder, moved) || "."} leads elsewhere`,
    });
    stop();
    void watchProgram({ applied, driver, journal, stateDir }, program, signal);
  }, SYMLINK_POLL_MS);
  let reported = false;
  watcher.on("error", (error) => {
    if (!reported) journal.notice(`cannot have all its paths watched: ${messageOf(error)}`, program.path);
    reported = true;
  });
  const stop = (): void => {
    signal.removeEventListener("abort", stop);
    clearTimeout(timer);
    clearInterval(following);
    void watcher.close();
  };
  signal.addEventListener("abort", stop);
}

/** Restarts each child that has `watch` when one of its paths changes, until the signal fires. */
export async function watchFiles(deps: WatchFilesDeps, signal: AbortSignal): Promise<void> {
  const watching = new Map<string, AbortController>();
  while (!signal.aborted) {
    const watched = programsOf(deps.applied.config.root).filter((program) => program.watch.length > 0);
    const wanted = new Map(
      watched.map((program) => [JSON.stringify([program.path, program.watch, program.watchIgnore]), program]),
    );
    for (const [key, controller] of watching) {
      if (wanted.has(key)) continue;
      controller.abort();
      watching.delete(key);
    }
    for (const [key, program] of wanted) {
      if (watching.has(key)) continue;
      const controller = childController(signal);
      watching.set(key, controller);
      void watchProgram(deps, program, controller.signal);
    }
    await deps.applied.changed.wait(signal);
  }
}
