// Writes down, as JSON, the descriptors that protobuf-es has worked out for a file. unpack.ts reads it.
import { deflateRawSync } from "node:zlib";
import {
  type DescEnum,
  type DescField,
  type DescFile,
  type DescMessage,
  type DescMethod,
  type DescOneof,
  type DescService,
  toBinary,
} from "@bufbuild/protobuf";
import { FileDescriptorProtoSchema } from "@bufbuild/protobuf/wkt";

/** A descriptor's strings, numbers and booleans. */
type Plain<Desc> = {
  [Key in keyof Desc as Desc[Key] extends string | number | boolean | undefined ? Key : never]: Desc[Key];
};

/** All of a field but its number and its names. Many fields have the same. */
interface Shape {
  readonly plain: object;
  /** Its index in the message, or -1. */
  readonly oneof: number;
  readonly message?: string;
  readonly enum?: string;
  /** A list and a map have none. */
  readonly default?: { readonly value?: unknown };
}

export type PackedValues = readonly Plain<DescEnum["values"][number]>[];

export interface PackedEnum {
  readonly plain: Plain<DescEnum>;
  /** PackedValues as JSON, which is smaller than what it parses to. Most are never read. */
  readonly values: string;
}

/** Names at the end are left out if they are the same as the one before. */
type PackedField = readonly [
  shape: number,
  number: number,
  name: string,
  localName?: string,
  jsonName?: string,
];

export type PackedMembers = readonly [fields: readonly PackedField[], oneofs: readonly Plain<DescOneof>[]];

export interface PackedMessage {
  readonly plain: Plain<DescMessage>;
  /** PackedMembers as JSON, for the same reason. */
  readonly members: string;
  readonly enums: readonly PackedEnum[];
  readonly messages: readonly PackedMessage[];
}

export interface PackedService {
  readonly plain: Plain<DescService>;
  readonly methods: readonly { plain: Plain<DescMethod>; input: string; output: string }[];
}

export type PlainFile = Plain<DescFile>;

export interface PackedFile {
  readonly shapes: readonly Shape[];
  readonly enums: readonly PackedEnum[];
  readonly messages: readonly PackedMessage[];
  readonly services: readonly PackedService[];
}

function plainOf<Desc extends object>(desc: Desc): Plain<Desc> {
  const entries = Object.entries(desc).filter(([, value]) => !["object", "function"].includes(typeof value));
  return Object.fromEntries(entries) as Plain<Desc>;
}

function shapeOf(field: DescField): Shape {
  const { number, name, localName, jsonName, ...rest } = field;
  const isSingular = field.fieldKind !== "list" && field.fieldKind !== "map";
  return {
    plain: plainOf(rest),
    oneof: field.oneof ? field.parent.oneofs.indexOf(field.oneof) : -1,
    message: field.message?.typeName,
    enum: field.enum?.typeName,
    default: isSingular ? { value: field.getDefaultValue() } : undefined,
  };
}

function packField({ number, name, localName, jsonName }: DescField, shape: number): PackedField {
  if (jsonName !== localName) return [shape, number, name, localName, jsonName];
  return localName === name ? [shape, number, name] : [shape, number, name, localName];
}

function packEnum(desc: DescEnum): PackedEnum {
  return { plain: plainOf(desc), values: JSON.stringify(desc.values.map(plainOf)) };
}

function refuseExtensions(extensions: readonly unknown[]): void {
  if (extensions.length > 0) throw new Error(`${extensions[0]} cannot be packed`);
}

function packTypes(file: DescFile): PackedFile {
  const shapes: string[] = [];
  const indexOf = (field: DescField): number => {
    const shape = JSON.stringify(shapeOf(field));
    return shapes.includes(shape) ? shapes.indexOf(shape) : shapes.push(shape) - 1;
  };
  const packMessage = (desc: DescMessage): PackedMessage => {
    refuseExtensions(desc.nestedExtensions);
    return {
      plain: plainOf(desc),
      members: JSON.stringify([
        desc.fields.map((field) => packField(field, indexOf(field))),
        desc.oneofs.map(plainOf),
      ] satisfies PackedMembers),
      enums: desc.nestedEnums.map(packEnum),
      messages: desc.nestedMessages.map(packMessage),
    };
  };
  refuseExtensions(file.extensions);
  return {
    enums: file.enums.map(packEnum),
    messages: file.messages.map(packMessage),
    shapes: shapes.map((shape) => JSON.parse(shape)),
    services: file.services.map((service) => ({
      plain: plainOf(service),
      methods: service.methods.map((method) => ({
        plain: plainOf(method),
        input: method.input.typeName,
        output: method.output.typeName,
      })),
    })),
  };
}

/** A bundle's whole text stays in memory, and this makes these parts a fifth of their size. */
function compressed(contents: string | Uint8Array): string {
  return deflateRawSync(contents).toString("base64");
}

export function pack(file: DescFile): { plain: PlainFile; json: string; proto: string } {
  const proto = compressed(toBinary(FileDescriptorProtoSchema, file.proto));
  return { plain: plainOf(file), json: compressed(JSON.stringify(packTypes(file))), proto };
}
