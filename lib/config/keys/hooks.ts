// The commands that run around a program's runs.
import { type Input, key, section } from "../key.ts";
import { command, converted, duration, either, isMap } from "../values.ts";

export const hookKeys = {
  command: key(command, "What to run, in the child's folder and environment, and as its user", {
    required: true,
  }),
  timeout: key(duration(1), "Past this, the hook is stopped and has failed", {
    defaultText: "5 min for `before_start`, else 60 s",
  }),
};

const hook = either(
  isMap,
  section(hookKeys, { id: "hook" }),
  converted(command, (given): Input<typeof hookKeys> => ({ command: given })),
);

export const hooksKeys = {
  check: key(
    hook,
    "Runs before a `restart`, even one that the child asks for, and before a `reload` that would restart the child. If it fails, nothing is changed",
  ),
  before_start: key(hook, "Runs before every run. If it fails, so does the start"),
  after_stop: key(hook, "Runs after every run, however it ended. The next run waits for it"),
};

export const hooks = key(section(hooksKeys, { id: "hooks" }), "[Commands that run around its runs](#hooks)");
