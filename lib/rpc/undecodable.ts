// grpc-js answers INTERNAL to a request that cannot be decoded, though the mistake is the caller's.
import { type DescMessage, fromBinary } from "@bufbuild/protobuf";
import { messageOf } from "../errors.ts";
import { RpcError } from "./errors.ts";
import { invalid } from "./refusals.ts";

/** A request that cannot be decoded becomes an RpcError, for `decoded` to throw. */
export function decodeOrRefuse(schema: DescMessage, bytes: Uint8Array): unknown {
  try {
    return fromBinary(schema, bytes);
  } catch (error) {
    return invalid("BAD_ENCODING", `the request is not an encoded ${schema.typeName}: ${messageOf(error)}`);
  }
}

async function* allDecoded(requests: AsyncIterable<unknown>): AsyncGenerator<unknown> {
  for await (const request of requests) yield decoded(request);
}

/** Takes one request, or a stream of them. */
export function decoded(request: unknown): unknown {
  if (request instanceof RpcError) throw request;
  return Symbol.asyncIterator in (request as object)
    ? allDecoded(request as AsyncIterable<unknown>)
    : request;
}
