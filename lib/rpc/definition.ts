import { isIPv4 } from "node:net";
import { create, type DescMessage, type DescService, fromBinary, toBinary } from "@bufbuild/protobuf";
import type { ServiceDefinition } from "nice-grpc";

/** The largest message that any service sends or accepts. */
export const MAX_MESSAGE_BYTES = 16 * 1024 * 1024;

/** A host:port as grpc-js takes it. With no scheme it sets up a DNS resolver, even for a number. */
export function targetOf(address: string): string {
  return isIPv4(address.slice(0, address.lastIndexOf(":"))) ? `ipv4:${address}` : address;
}

/** Turns a protobuf-es service into a nice-grpc one, so that one generator serves gRPC and Connect. */
export function definitionOf(
  service: DescService,
  decodeRequest: (schema: DescMessage, bytes: Uint8Array) => unknown = fromBinary,
): ServiceDefinition {
  const encode = (schema: DescMessage) => (init: Record<string, unknown>) =>
    toBinary(schema, create(schema, init));
  return Object.fromEntries(
    service.methods.map((method) => [
      method.localName,
      {
        path: `/${service.typeName}/${method.name}`,
        requestStream: method.methodKind === "client_streaming" || method.methodKind === "bidi_streaming",
        responseStream: method.methodKind === "server_streaming" || method.methodKind === "bidi_streaming",
        requestSerialize: encode(method.input),
        requestDeserialize: (bytes: Uint8Array) => decodeRequest(method.input, bytes),
        responseSerialize: encode(method.output),
        responseDeserialize: (bytes: Uint8Array) => fromBinary(method.output, bytes),
        options: {},
      },
    ]),
  );
}
