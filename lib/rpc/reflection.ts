import { create, type DescFile, type DescService, toBinary } from "@bufbuild/protobuf";
import { FileDescriptorSetSchema } from "@bufbuild/protobuf/wkt";
import type { Server } from "nice-grpc";
import { ServerReflection, ServerReflectionService } from "nice-grpc-server-reflection";

/** Lets grpcurl and its like call these services with no .proto file at hand. */
export function addReflection(server: Server, services: readonly DescService[]): void {
  const files = new Set<DescFile>(services.map((service) => service.file));
  for (const file of files) for (const dependency of file.dependencies) files.add(dependency);
  const descriptors = create(FileDescriptorSetSchema, { file: [...files].map((file) => file.proto) });
  const reflection = ServerReflection(
    toBinary(FileDescriptorSetSchema, descriptors),
    services.map((service) => service.typeName),
  );
  server.add(ServerReflectionService, reflection);
  // Many clients still ask for v1alpha, which differs only in its name.
  const method = ServerReflectionService.serverReflectionInfo;
  const alpha = { serverReflectionInfo: { ...method, path: method.path.replace(".v1.", ".v1alpha.") } };
  server.add(alpha as typeof ServerReflectionService, reflection);
}
