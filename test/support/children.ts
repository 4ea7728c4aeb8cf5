// Small children for tests, in plain shell so that they start at once.

/** Waits for ever, and still runs its traps at once. */
export const IDLE = "while :; do sleep 1000 & wait $!; done";

/** Notes each of its starts and graceful stops in the file "order", and is ready once its trap is set. */
export function tracked(keys = {}) {
  const note = (word) => `echo ${word} $HEARTWOOD_PATH >> "$TEST_FOLDER/order"`;
  return {
    command: `trap '${note("stop")}; exit 0' TERM; ${note("start")}; echo up; ${IDLE}`,
    ready: { log: "^up$" },
    ...keys,
  };
}

export function sleeper(keys = {}) {
  return { command: "sleep 1000", ...keys };
}

/** Shell that waits until the test has made this file. */
export function untilFile(name) {
  return `until [ -e ${name} ]; do sleep 0.02; done`;
}

/** Prints 1, 2, 3 and so on, about fifty a second. */
export const COUNTER = "i=0; while :; do i=$((i+1)); echo $i; sleep 0.02; done";

export function pidsOf(children, paths = Object.keys(children)) {
  return Object.fromEntries(paths.map((path) => [path, children[path]?.pid]));
}

/** The user's own processes. */
export function userPids(children) {
  return pidsOf(
    children,
    Object.keys(children).filter((path) => children[path].pid > 0 && !/^(system|pools)\//.test(path)),
  );
}

/** Returns what has been noted in "order", and empties it. */
export function takeOrder(project) {
  const lines = project.lines("order");
  project.write("order", "");
  return lines;
}
