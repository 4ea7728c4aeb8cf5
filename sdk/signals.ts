const STOP_SIGNALS = ["SIGTERM", "SIGINT"] as const;
const INTERRUPTED_EXIT_CODE = 130;
/** Marks our listeners, of which there are several if `supervised` is called twice or installed twice. */
const MARK = Symbol.for("heartwood.stopOnSignals");

/**
 * The listeners of the package signal-exit, versions 4 and 3, which many others load. They end the
 * process only when no other listener is there, so they must not be taken for the program's own.
 */
function passiveListeners(): number {
  const emitters: ({ count?: number } | undefined)[] = [
    Reflect.get(globalThis, Symbol.for("signal-exit emitter")),
    Reflect.get(process, "__signal_exit_emitter__"),
  ];
  return emitters.reduce((sum, emitter) => sum + (emitter?.count ?? 0), 0);
}

const ourListeners = (signal: NodeJS.Signals): number =>
  process.listeners(signal).filter((listener) => MARK in listener).length;

/**
 * Turns a stop signal into a call of `stop`, and then ends the process. A program that listens for the
 * signal itself is left to choose when it exits. `stop` must call the function that is returned here, and
 * say whether all went well.
 */
export function stopOnSignals(stop: () => Promise<boolean>): () => void {
  let signalled = false;
  const onSignal = (signal: NodeJS.Signals): void => {
    const exitIsOurs = process.listenerCount(signal) <= ourListeners(signal) + passiveListeners();
    // A second Ctrl-C ends it at once. A second SIGTERM does not: a wrapper such as npm may pass on its own.
    if (signalled && exitIsOurs && signal === "SIGINT") process.exit(INTERRUPTED_EXIT_CODE);
    signalled = true;
    void stop().then((clean) => {
      if (!clean) process.exitCode ||= 1;
      if (exitIsOurs && ourListeners(signal) === 0) process.exit();
    });
  };
  Object.defineProperty(onSignal, MARK, { value: true });
  // Ours goes first, so that a listener added with `once` is still there to be counted.
  for (const signal of STOP_SIGNALS) process.prependListener(signal, onSignal);
  return () => {
    for (const signal of STOP_SIGNALS) process.off(signal, onSignal);
  };
}
