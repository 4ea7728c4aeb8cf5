const STOP_SIGNALS = ["SIGTERM", "SIGINT"] as const;

/**
 * Turns a stop signal into a call of `stop`, which says whether all went well, and then ends the process.
 * A program that listens for the signal itself is left to choose when it exits. Returns the undoing.
 */
export function stopOnSignals(stop: () => Promise<boolean>): () => void {
  const onSignal = (signal: NodeJS.Signals): void => {
    const isOursAlone = process.listenerCount(signal) === 1;
    // A second Ctrl-C kills. A second SIGTERM does not: a wrapper such as npm may pass on its own copy.
    process.off("SIGINT", onSignal);
    void stop().then((clean) => {
      if (!clean) process.exitCode ||= 1;
      if (isOursAlone) process.exit();
    });
  };
  // Ours goes first, so that a listener added with `once` is still there to be counted.
  for (const signal of STOP_SIGNALS) process.prependListener(signal, onSignal);
  return () => {
    for (const signal of STOP_SIGNALS) process.off(signal, onSignal);
  };
}
