import type { DescService } from "@bufbuild/protobuf";
import type { CallContext, Server } from "nice-grpc";

/** Many clients still ask for v1alpha, which differs only in its name. */
const VERSIONS = ["v1", "v1alpha"];

/** Lets grpcurl and its like call these services with no .proto file at hand. */
export function addReflection(server: Server, services: readonly DescService[]): void {
  async function* serverReflectionInfo(requests: AsyncIterable<Uint8Array>, call: CallContext) {
    const { descriptorsOf, ServerReflection, ServerReflectionService } = await import(
      "./reflection-library.ts"
    );
    const { requestDeserialize, responseSerialize } = ServerReflectionService.serverReflectionInfo;
    const names = services.map((service) => service.typeName);
    const decoded = (async function* () {
      for await (const bytes of requests) yield requestDeserialize(Buffer.from(bytes));
    })();
    const reflection = ServerReflection(descriptorsOf(services), names);
    for await (const response of reflection.serverReflectionInfo(decoded, call))
      yield responseSerialize(response);
  }
  const asBytes = (bytes: Uint8Array): Uint8Array => bytes;
  for (const version of VERSIONS) {
    const method = {
      path: `/grpc.reflection.${version}.ServerReflection/ServerReflectionInfo`,
      requestStream: true,
      responseStream: true,
      requestSerialize: asBytes,
      requestDeserialize: asBytes,
      responseSerialize: asBytes,
      responseDeserialize: asBytes,
      options: {},
    } as const;
    server.add({ serverReflectionInfo: method }, { serverReflectionInfo });
  }
}
