import koffi from "koffi";
import { attempt } from "../errors.ts";

type Call = (...args: unknown[]) => number;

/** A native library's functions, each bound when it is first used. */
export class Library {
  readonly #library: ReturnType<typeof koffi.load>;
  readonly #bound = new Map<string, Call>();

  /** A null name gives the functions that are already loaded into this process. */
  constructor(name: string | null = null) {
    this.#library = koffi.load(name);
  }

  /** Whether this version of the library has the function. */
  has(signature: string): boolean {
    return attempt(() => this.#bind(signature)) !== undefined;
  }

  /** `signature` is a C prototype. A pointer argument takes a Buffer or a typed array. */
  call(signature: string, ...args: unknown[]): number {
    return this.#bind(signature)(...args);
  }

  /** Begins the call on another thread, for a function that may block and whose result does not matter. */
  begin(signature: string, ...args: unknown[]): void {
    this.#library.func(signature).async(...args, () => {});
  }

  #bind(signature: string): Call {
    let bound = this.#bound.get(signature);
    if (!bound) {
      bound = this.#library.func(signature) as Call;
      this.#bound.set(signature, bound);
    }
    return bound;
  }
}
