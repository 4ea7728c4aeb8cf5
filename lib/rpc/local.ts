import { create, type DescMessage, type DescService, type MessageInitShape } from "@bufbuild/protobuf";
import type { Caller } from "../access/tokens.ts";
import { childController } from "../async/wait.ts";
import type { CallOptions, Client } from "./client.ts";
import { RpcError } from "./errors.ts";
import type { AnyHandler, Handlers } from "./handlers.ts";

type Message = MessageInitShape<DescMessage>;

/** Handlers from another bundle throw that bundle's own copy of the class. */
export function asOwnError(error: unknown): unknown {
  if (!(error instanceof Error) || error.name !== "RpcError") return error;
  const { code, reason, message } = error as RpcError;
  return new RpcError(code, reason, message);
}

/** A client that calls handlers in this process. A call that has no handler throws what `refusal` gives. */
export function localClient<Service extends DescService>(
  service: Service,
  handlers: Partial<Handlers<Service>>,
  caller: Caller,
  refusal: () => Error,
): Client<Service> {
  const methods = service.methods.map(({ localName, methodKind, input, output }) => {
    const handler = (handlers as Record<string, AnyHandler | undefined>)[localName];
    async function* responses(request: Message, { signal }: CallOptions = {}): AsyncGenerator<unknown> {
      if (!handler) throw refusal();
      const over = childController(signal);
      try {
        const result = await handler(create(input, request), { caller, signal: over.signal });
        const all = methodKind === "unary" ? [result as Message] : (result as AsyncIterable<Message>);
        for await (const response of all) yield create(output, response);
      } catch (error) {
        throw asOwnError(error);
      } finally {
        over.abort();
      }
    }
    const unary = async (request: Message, options?: CallOptions): Promise<unknown> => {
      let only: unknown;
      for await (const response of responses(request, options)) only = response;
      return only;
    };
    return [localName, methodKind === "unary" ? unary : responses];
  });
  return Object.fromEntries(methods) as Client<Service>;
}
