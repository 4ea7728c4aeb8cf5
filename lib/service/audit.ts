// The changes that a service makes for named tokens, on their way to the supervisor's journal.
import type { DescService, MessageInitShape, MessageShape } from "@bufbuild/protobuf";
import { termsOf } from "../access/tokens.ts";
import { Notifier } from "../async/notifier.ts";
import type { Context, Implementation } from "../rpc/handlers.ts";

/** The most that wait while the supervisor is away. The oldest are dropped. */
const MAX_WAITING = 1000;

/** `text` reads as a sentence when the path is put before it. */
export interface Change {
  readonly path: string;
  readonly text: string;
}

/** For each unary RPC that changes something, what a call changed. Undefined if it changed nothing. */
export type Descriptions<Service extends DescService> = {
  readonly [Name in keyof Service["method"]]?: (
    request: MessageShape<Service["method"][Name]["input"]>,
    response: MessageInitShape<Service["method"][Name]["output"]>,
  ) => Change | undefined;
};

type AnyHandler = (request: never, context: Context) => unknown;

export class Audit {
  readonly recorded = new Notifier();
  readonly #waiting: (Change & { readonly token: string })[] = [];

  take(): (Change & { readonly token: string })[] {
    return this.#waiting.splice(0);
  }

  /** The same service, which also records each of the described calls that succeeds for a token with a name. */
  around<Service extends DescService>(
    implementation: Implementation<Service>,
    descriptions: Descriptions<NoInfer<Service>>,
  ): Implementation<Service> {
    const handlers = implementation.handlers as Record<string, AnyHandler>;
    const described = Object.entries(descriptions) as [string, (...call: never[]) => Change | undefined][];
    const recording = described.map(([name, describe]): [string, AnyHandler] => [
      name,
      async (request, context) => {
        const response = await handlers[name]?.(request, context);
        const token = termsOf(context.caller).name;
        const change = token && describe(request, response as never);
        if (change) this.#record({ ...change, token });
        return response;
      },
    ]);
    return { ...implementation, handlers: { ...implementation.handlers, ...Object.fromEntries(recording) } };
  }

  #record(change: Change & { readonly token: string }): void {
    if (this.#waiting.push(change) > MAX_WAITING) this.#waiting.shift();
    this.recorded.notify();
  }
}
