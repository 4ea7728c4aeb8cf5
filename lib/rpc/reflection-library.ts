// What only reflection needs. It brings a second protobuf runtime with it, so it is loaded when somebody asks.
import { create, type DescFile, type DescService, toBinary } from "@bufbuild/protobuf";
import { FileDescriptorSetSchema } from "@bufbuild/protobuf/wkt";

export { ServerReflection, ServerReflectionService } from "nice-grpc-server-reflection";

/** An encoded FileDescriptorSet of these services' files, and of all that they import. */
export function descriptorsOf(services: readonly DescService[]): Uint8Array {
  const files = new Set<DescFile>(services.map((service) => service.file));
  for (const file of files) for (const dependency of file.dependencies) files.add(dependency);
  // With its type's name, `create` would take what `fileOf` made for a whole message.
  const file = [...files].map(({ proto: { $typeName, ...fields } }) => fields);
  return toBinary(FileDescriptorSetSchema, create(FileDescriptorSetSchema, { file }));
}
