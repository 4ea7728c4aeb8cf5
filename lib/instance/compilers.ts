// V8's compilers to machine code take several megabytes from their first use on, and are no help to a process that mostly
// waits. So some processes start without them.
import { setFlagsFromString } from "node:v8";

/** The optimising compiler, and the baseline one, which is a step up from the interpreter. */
type Compiler = "opt" | "sparkplug";

/** Turns on those that this process's command line has turned off. Call it when real work arrives. */
export function turnOnCompilers(compilers: readonly Compiler[] = ["opt", "sparkplug"]): void {
  for (const compiler of compilers) {
    const index = process.execArgv.indexOf(`--no-${compiler}`);
    if (index < 0) continue;
    // The boot script sets the listed flags again when it has saved the code cache.
    process.execArgv.splice(index, 1);
    setFlagsFromString(`--${compiler}`);
  }
}
