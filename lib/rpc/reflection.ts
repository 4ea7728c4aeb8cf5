import { create, type DescService, toBinary } from "@bufbuild/protobuf";
import { FileDescriptorSetSchema } from "@bufbuild/protobuf/wkt";
import type { CallContext, Server } from "nice-grpc";

/** Many clients still ask for v1alpha, which differs only in its name. */
const VERSIONS = ["v1", "v1alpha"];

/** Lets grpcurl and its like call these services with no .proto file at hand. */
export function addReflection(server: Server, services: readonly DescService[]): void {
  async function* serverReflectionInfo(requests: AsyncIterable<Uint8Array>, call: CallContext) {
    // It brings a second protobuf runtime with it, so it is loaded only when somebody asks.
    const { ServerReflection, ServerReflectionService } = await import("nice-grpc-server-reflection");
    const files = new Set(services.map((service) => service.file));
    for (const file of files) for (const dependency of file.dependencies) files.add(dependency);
    const descriptors = create(FileDescriptorSetSchema, { file: [...files].map(({ proto }) => proto) });
    const { requestDeserialize, responseSerialize } = ServerReflectionService.serverReflectionInfo;
    const names = services.map((service) => service.typeName);
    const decoded = (async function* () {
      for await (const bytes of requests) yield requestDeserialize(Buffer.from(bytes));
    })();
    const reflection = ServerReflection(toBinary(FileDescriptorSetSchema, descriptors), names);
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
