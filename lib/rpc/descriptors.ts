import { createFileRegistry, type DescFile } from "@bufbuild/protobuf";
import type { FileDescriptorProto } from "@bufbuild/protobuf/wkt";

interface PlainMessage {
  readonly name: string;
  readonly field?: readonly object[];
  readonly enumType?: readonly object[];
  readonly nestedType?: readonly PlainMessage[];
}

/** A FileDescriptorProto as protobuf JSON, with numbers for its enums and a `jsonName` on each field. */
export interface PlainFile {
  readonly name: string;
  readonly package: string;
  readonly syntax: "proto3";
  readonly messageType?: readonly PlainMessage[];
  readonly service?: readonly object[];
}

function withLists({ nestedType = [], ...rest }: PlainMessage): object {
  return {
    field: [],
    oneofDecl: [],
    enumType: [],
    extension: [],
    nestedType: nestedType.map(withLists),
    ...rest,
  };
}

/**
 * Describes a .proto file without loading the description of descriptor.proto, which takes a process several
 * milliseconds. The build has all generated code call this.
 */
export function fileOf(
  { messageType = [], ...rest }: PlainFile,
  imports: readonly DescFile[] = [],
): DescFile {
  const proto = {
    $typeName: "google.protobuf.FileDescriptorProto",
    dependency: imports.map((file) => file.proto.name),
    messageType: messageType.map(withLists),
    enumType: [],
    extension: [],
    service: [],
    ...rest,
  } as unknown as FileDescriptorProto;
  const registry = createFileRegistry(proto, (name) => imports.find((file) => file.proto.name === name));
  return registry.getFile(rest.name) as DescFile;
}
