import { isAbsolute, posix, resolve, sep } from "node:path";
import type { Entry } from "../draft.ts";
import { parseFlag, type Settings } from "../settings.ts";

/** What PM2 skips unless it is given ignore_watch, besides node_modules, which Heartwood always skips. */
const DOT_NAMES = ".*";

/** PM2 takes a pattern from the app's folder, whose own name must not be read as one. */
function patternFrom(cwd: string, pattern: string): string {
  const folder = cwd.replaceAll(sep, "/").replace(/[\\*?!@+|()[\]{}]/g, "\\$&");
  return isAbsolute(pattern) ? pattern : posix.join(folder, pattern);
}

/** The keys `watch` and `watch_ignore`. Undefined if nothing is watched. */
export function watchOf(app: Settings, cwd: string): Entry | undefined {
  const given = app.list("watch") ?? ["false"];
  const isOn = given.length === 0 || parseFlag(given.join(" "));
  if (isOn === false) {
    app.unsupported("ignore_watch watch_delay watch_options", "nothing is watched");
    return undefined;
  }
  app.unsupported("watch_delay", "Heartwood itself slows restarts that come in quick succession");
  const { ignored: inOptions, ...others } = app.map("watch_options") ?? {};
  for (const key of Object.keys(others))
    app.note(`watch_options.${key} is left out: the watcher has no settings`);
  const roots = (isOn ? ["."] : given).map((path) => {
    if (!path.includes("*")) return resolve(cwd, app.fixed("watch", path));
    app.note("watch takes no patterns, so each becomes the folder that it begins with");
    return resolve(cwd, app.fixed("watch", path).replace(/[^/]*\*.*/, ""));
  });
  const own = app.list("ignore_watch");
  const listed = [inOptions].flat();
  const isListed = listed.every((pattern) => typeof pattern === "string");
  if (inOptions !== undefined && !isListed)
    app.note("watch_options.ignored is left out, since it is not a list of words");
  const ignored = isListed ? listed.map(String) : own;
  if (ignored) app.note("watch skips .git, node_modules and __pycache__ too, whatever ignore_watch says");
  return {
    watch: [...new Set(roots)],
    watch_ignore: ignored?.map((pattern) => patternFrom(cwd, app.fixed("ignore_watch", pattern))) ?? [
      DOT_NAMES,
    ],
  };
}
