// What the worker and its Python process say to each other: a line of JSON for each message, over that process's
// stdin and stdout. `number` names an attempt.
import type { Encoded } from "../../../../lib/tasks/data.ts";

/** Begins each message from Python. Anything else on its stdout, as from a wrapper script, goes to the log. */
export const MESSAGE_PREFIX = "heartwood-message:";

/** The process's one argument. */
export interface PythonSetup {
  readonly module: string;
  readonly pool: string;
  /** Whether it runs many tasks at once. */
  readonly overlap: boolean;
  readonly prefix: string;
  readonly markVariable: string;
  readonly maxBytes: number;
}

/** JSON text, or bytes in base64. */
export type Data = { readonly json: string } | { readonly raw: string };
/** Of data that is over the limit, Python sends only the size. */
export type DataOrSize = Data | { readonly size: number };

export type ToPython = { readonly number: number } & (
  | {
      readonly kind: "task";
      readonly taskId: string;
      readonly name: string;
      readonly attempt: number;
      readonly group: string | undefined;
      readonly payload: Data;
      readonly saved: Data | undefined;
      readonly logPrefix: string;
      /** For the subprocesses that it starts. */
      readonly mark: string;
    }
  | { readonly kind: "abort" }
  /** `error` is set if the checkpoint or the report of spending was not saved. */
  | { readonly kind: "saved"; readonly save: number; readonly error?: string }
);

export interface PythonError {
  readonly message: string;
  readonly stack: string;
  readonly permanent: boolean;
  /** Its delay, status, headers and cause, under the names that a JavaScript error has for them. */
  readonly hints: unknown;
}

/** An attempt's living children. Null if it has started none. */
type Pids = readonly number[] | null;

export type Ended = { readonly kind: "ended"; readonly pids: Pids } & (
  | { readonly value: DataOrSize }
  | { readonly error: PythonError }
);

export type FromPython =
  | { readonly kind: "ready" }
  | ({ readonly number: number } & (
      | { readonly kind: "progress"; readonly fraction: number; readonly message: string }
      | { readonly kind: "save"; readonly save: number; readonly value: DataOrSize }
      /** It is answered as a checkpoint is. */
      | {
          readonly kind: "spend";
          readonly save: number;
          readonly meter: string;
          readonly amount: number;
          readonly id: string | null;
        }
      /** The answer to an abort, from the event loop. */
      | { readonly kind: "aborting"; readonly pids: Pids }
      | Ended
    ));

export function dataOf(encoded: Encoded): Data {
  return typeof encoded === "string" ? { json: encoded } : { raw: Buffer.from(encoded).toString("base64") };
}

export function encodedOf(data: Data): Encoded {
  return "json" in data ? data.json : Buffer.from(data.raw, "base64");
}
