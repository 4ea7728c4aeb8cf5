import { failure } from "../runner.ts";
import type { Thread, ThreadEvents } from "../thread-pool.ts";
import { type PythonOptions, PythonProcess, startFailure } from "./process.ts";

/** Python's threads can neither be ended from outside nor compute side by side, so each of a pool's threads is a process. */
export function pythonThread(options: PythonOptions, events: ThreadEvents): Thread {
  const python = new PythonProcess(options);
  let isEnding = false;
  const close = (): Promise<void> => {
    isEnding = true;
    return python.close();
  };
  void python.ready.then((isReady) => isReady && events.ready());
  void python.ended.then((death) =>
    events.died({
      startError: startFailure(death),
      idleError: isEnding ? undefined : `While it had no task, ${death.message}`,
      cleanUp: async () => failure(death.message, death.stderr),
    }),
  );
  return {
    run: (input, reporter) => void python.start(input, reporter).result.then(events.finished),
    end(isAborted) {
      if (isAborted) python.kill();
      void close();
    },
    close,
  };
}
