import { type Encoded, sizeOf } from "../../../lib/tasks/data.ts";
import { batchLength, MAX_DATA_BYTES, tooLarge } from "../../../lib/tasks/limits.ts";

const CHECKPOINTS_PER_MESSAGE = 1000;

interface Save {
  value: Encoded;
  readonly stored: Promise<void>;
  readonly answer: (refusal: string) => void;
}

function newSave(value: Encoded): Save {
  let answer: Save["answer"] = () => {};
  const stored = new Promise<void>((resolve, reject) => {
    answer = (refusal) =>
      refusal ? reject(new Error(`the checkpoint was not saved: ${refusal}`)) : resolve();
  });
  return { value, stored, answer };
}

/** The checkpoints that are not on disk yet. A lease has one on its way at most, and only its latest behind that. */
export class PendingCheckpoints {
  readonly #sent = new Map<string, Save>();
  readonly #waiting = new Map<string, Save>();

  get hasUnsent(): boolean {
    return this.#waiting.size > 0 && this.#sendable().length > 0;
  }

  add(lease: string, value: Encoded): Promise<void> {
    if (sizeOf(value) > MAX_DATA_BYTES)
      return Promise.reject(new Error(tooLarge("the checkpoint", sizeOf(value))));
    const save = this.#waiting.get(lease) ?? newSave(value);
    save.value = value;
    this.#waiting.set(lease, save);
    return save.stored;
  }

  /** Resolves once all of a lease's have been answered. Undefined if they have been already. */
  answered(lease: string): Promise<void> | undefined {
    return (this.#waiting.get(lease) ?? this.#sent.get(lease))?.stored.catch(() => {});
  }

  /** As many as fit one message. */
  take(): [lease: string, value: Encoded][] {
    const sendable = this.#sendable();
    sendable.length = batchLength(sendable, ([, { value }]) => sizeOf(value), CHECKPOINTS_PER_MESSAGE);
    return sendable.map(([lease, save]) => {
      this.#waiting.delete(lease);
      this.#sent.set(lease, save);
      return [lease, save.value];
    });
  }

  answer(lease: string, refusal: string): void {
    this.#sent.get(lease)?.answer(refusal);
    this.#sent.delete(lease);
  }

  /** The stream has ended, so what it left unanswered is sent again, unless a later checkpoint replaces it. */
  resend(): void {
    for (const [lease, save] of this.#sent) {
      const later = this.#waiting.get(lease);
      const answer = (refusal: string): void => {
        save.answer(refusal);
        later?.answer(refusal);
      };
      this.#waiting.set(lease, { ...(later ?? save), answer });
    }
    this.#sent.clear();
  }

  #sendable(): [string, Save][] {
    return [...this.#waiting].filter(([lease]) => !this.#sent.has(lease));
  }
}
