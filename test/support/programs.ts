import { accessSync, constants } from "node:fs";
import { delimiter, join } from "node:path";

/** Skips the test with a printed reason, or fails it when CI is set. */
export function cannotRun(context, reason) {
  if (process.env.CI) throw new Error(`CI must run this test, but ${reason}`);
  console.warn(`Skipped "${context.task.name}": ${reason}`);
  context.skip(reason);
}

/** The path of an outside program that the test needs. */
export function needProgram(context, name) {
  for (const folder of (process.env.PATH ?? "").split(delimiter)) {
    try {
      accessSync(join(folder, name), constants.X_OK);
      return join(folder, name);
    } catch {}
  }
  return cannotRun(context, `${name} is not installed`);
}

export function needRoot(context) {
  if (process.getuid?.() !== 0) cannotRun(context, "it needs root");
}
