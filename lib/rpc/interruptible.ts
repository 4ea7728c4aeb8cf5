/** Passes on a stream's messages, and can fail it at once, even while its source is waiting for something. */
export class Interruptible {
  #error: Error | undefined;
  #reject: (error: Error) => void = () => {};

  interrupt(error: Error): void {
    this.#error = error;
    this.#reject(error);
  }

  of<T>(source: AsyncIterable<T>): AsyncIterable<T> {
    const iterator = source[Symbol.asyncIterator]();
    const next = (): Promise<IteratorResult<T>> =>
      new Promise((resolve, reject) => {
        // `Promise.race` with one long-lived promise would keep memory for each message.
        this.#reject = (error) => {
          this.#reject = () => {};
          reject(error);
          // The source may never answer, so it is not waited for.
          iterator.return?.().catch(() => {});
        };
        if (this.#error) this.#reject(this.#error);
        else iterator.next().then(resolve, reject);
      });
    const finish = async (): Promise<IteratorResult<T>> =>
      (await iterator.return?.()) ?? { done: true, value: undefined };
    return { [Symbol.asyncIterator]: () => ({ next, return: finish }) };
  }
}
