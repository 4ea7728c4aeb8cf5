// Builds protobuf-es descriptors from what pack.ts wrote. A file's types, a message's fields and an enum's values are built when
// they are first read.
import { inflateRawSync } from "node:zlib";
import {
  type DescEnum,
  type DescField,
  type DescFile,
  type DescMessage,
  type DescOneof,
  type DescService,
  fromBinary,
} from "@bufbuild/protobuf";
import type { DescriptorProto, FileDescriptorProto } from "@bufbuild/protobuf/wkt";
import type {
  PackedEnum,
  PackedFile,
  PackedMembers,
  PackedMessage,
  PackedService,
  PackedValues,
  PlainFile,
} from "./pack.ts";

type Type = DescMessage | DescEnum | DescService;
type Members = Pick<DescMessage, "fields" | "field" | "oneofs" | "members">;

interface Contents extends Pick<DescFile, "enums" | "messages" | "services"> {
  /** The nested ones too, by their full names. */
  readonly types: Map<string, Type>;
}

/** Each file's JSON, until something in it is asked for. */
const files = new WeakMap<DescFile, Source["json"] | Contents>();

function expanded(base64: string): Buffer {
  return inflateRawSync(Buffer.from(base64, "base64"));
}

function contentsOf(file: DescFile): Contents {
  const known = files.get(file) as Source["json"] | Contents;
  if (typeof known !== "function") return known;
  const { enums, messages, services, shapes } = JSON.parse(expanded(known()).toString()) as PackedFile;
  const contents: Contents = { types: new Map(), enums: [], messages: [], services: [] };
  files.set(file, contents);
  contents.enums.push(...enums.map((each) => enumOf(each, file)));
  contents.messages.push(...messages.map((each) => messageOf(each, shapes, file)));
  contents.services.push(...services.map((each) => serviceOf(each, file)));
  return contents;
}

/** A type of the file, or of one that it imports. */
export function typeIn(file: DescFile, typeName: string): Type {
  for (const each of [file, ...file.dependencies]) {
    const type = contentsOf(each).types.get(typeName);
    if (type) return type;
  }
  throw new Error(`${file} has no ${typeName}`);
}

/** What all descriptors but a file's have in common. */
class Element {
  declare readonly name: string;
  readonly #title: string;
  readonly #siblings: () => readonly { readonly name: string }[];

  /** `siblings` gives the list in its parent's `proto` that has its own. */
  constructor(title: string, siblings: () => readonly { readonly name: string }[]) {
    this.#title = title;
    this.#siblings = siblings;
  }

  get proto(): unknown {
    return this.#siblings().find(({ name }) => name === this.name);
  }

  toString(): string {
    return this.#title;
  }
}

function element<Desc>(properties: object, ...args: ConstructorParameters<typeof Element>): Desc {
  return Object.assign(new Element(...args), properties) as Desc;
}

class Message extends Element {
  readonly #link: () => Members;
  #linked: Members | undefined;

  constructor(title: string, siblings: () => DescriptorProto[], link: () => Members) {
    super(title, siblings);
    this.#link = link;
  }

  get #members(): Members {
    this.#linked ??= this.#link();
    return this.#linked;
  }

  get fields(): Members["fields"] {
    return this.#members.fields;
  }

  get field(): Members["field"] {
    return this.#members.field;
  }

  get oneofs(): Members["oneofs"] {
    return this.#members.oneofs;
  }

  get members(): Members["members"] {
    return this.#members.members;
  }
}

function membersOf(parent: DescMessage, json: string, shapes: PackedFile["shapes"]): Members {
  const [packedFields, packedOneofs] = JSON.parse(json) as PackedMembers;
  const { file, typeName } = parent;
  const oneofs = packedOneofs.map((plain) =>
    element<DescOneof>(
      { ...plain, parent, fields: [] },
      `oneof ${typeName}.${plain.name}`,
      () => parent.proto.oneofDecl,
    ),
  );
  const fields = packedFields.map(([shapeIndex, number, name, localName = name, jsonName = localName]) => {
    const shape = shapes[shapeIndex] as PackedFile["shapes"][number];
    const oneof = oneofs[shape.oneof];
    const field = element<DescField>(shape.plain, `field ${typeName}.${name}`, () => parent.proto.field);
    oneof?.fields.push(field);
    return Object.assign(field, {
      number,
      name,
      localName,
      jsonName,
      parent,
      oneof,
      message: shape.message && typeIn(file, shape.message),
      enum: shape.enum && typeIn(file, shape.enum),
      getDefaultValue: shape.default && (() => shape.default?.value),
    }) as DescField;
  });
  return {
    fields,
    field: Object.fromEntries(fields.map((field) => [field.localName, field])),
    oneofs,
    members: [...new Set(fields.map((field) => field.oneof ?? field))],
  };
}

class Enum extends Element {
  readonly #json: string;
  #linked: Pick<DescEnum, "values" | "value"> | undefined;

  constructor(title: string, siblings: () => readonly { readonly name: string }[], json: string) {
    super(title, siblings);
    this.#json = json;
  }

  get #values(): Pick<DescEnum, "values" | "value"> {
    this.#linked ??= valuesOf(this as unknown as DescEnum, this.#json);
    return this.#linked;
  }

  get values(): DescEnum["values"] {
    return this.#values.values;
  }

  get value(): DescEnum["value"] {
    return this.#values.value;
  }
}

function valuesOf(parent: DescEnum, json: string): Pick<DescEnum, "values" | "value"> {
  const values = (JSON.parse(json) as PackedValues).map((each) =>
    element<DescEnum["values"][number]>(
      { ...each, parent },
      `enum value ${parent.typeName}.${each.name}`,
      () => parent.proto.value,
    ),
  );
  const value: DescEnum["value"] = {};
  for (const each of values) value[each.number] ??= each;
  return { values, value };
}

function enumOf({ plain, values }: PackedEnum, file: DescFile, parent?: DescMessage): DescEnum {
  const lazy = new Enum(`enum ${plain.typeName}`, () => (parent ?? file).proto.enumType, values);
  const desc = Object.assign(lazy, plain, { file, parent }) as unknown as DescEnum;
  contentsOf(file).types.set(desc.typeName, desc);
  return desc;
}

function messageOf(
  { plain, members, enums, messages }: PackedMessage,
  shapes: PackedFile["shapes"],
  file: DescFile,
  parent?: DescMessage,
): DescMessage {
  const message = new Message(
    `message ${plain.typeName}`,
    () => parent?.proto.nestedType ?? file.proto.messageType,
    () => membersOf(desc, members, shapes),
  );
  const desc = Object.assign(message, plain) as unknown as DescMessage;
  contentsOf(file).types.set(desc.typeName, desc);
  return Object.assign(desc, {
    file,
    parent,
    nestedEnums: enums.map((each) => enumOf(each, file, desc)),
    nestedMessages: messages.map((each) => messageOf(each, shapes, file, desc)),
    nestedExtensions: [],
  });
}

function serviceOf({ plain, methods }: PackedService, file: DescFile): DescService {
  const desc = element<DescService>(
    { ...plain, file, methods: [], method: {} },
    `service ${plain.typeName}`,
    () => file.proto.service,
  );
  for (const each of methods) {
    const title = `rpc ${plain.typeName}.${each.plain.name}`;
    const method = element<DescService["methods"][number]>(each.plain, title, () => desc.proto.method);
    Object.assign(method, {
      parent: desc,
      input: typeIn(file, each.input),
      output: typeIn(file, each.output),
    });
    desc.methods.push(method);
    desc.method[method.localName] = method;
  }
  contentsOf(file).types.set(desc.typeName, desc);
  return desc;
}

/**
 * Both texts are deflated, and in base64. They are functions, since V8 keeps a string out of the heap and the code
 * cache until its function is called.
 */
interface Source {
  /** A PackedFile. */
  readonly json: () => string;
  /** The file's FileDescriptorProto, which is a message of `descriptorFile`. */
  readonly proto: () => string;
  readonly descriptorFile: () => DescFile;
}

/** Only reflection reads `proto`. */
export function unpack(plain: PlainFile, dependencies: DescFile[], source: Source): DescFile {
  let proto: FileDescriptorProto | undefined;
  const file: DescFile = {
    ...plain,
    dependencies,
    extensions: [],
    get enums() {
      return contentsOf(file).enums;
    },
    get messages() {
      return contentsOf(file).messages;
    },
    get services() {
      return contentsOf(file).services;
    },
    get proto() {
      const schema = typeIn(source.descriptorFile(), "google.protobuf.FileDescriptorProto") as DescMessage;
      proto ??= fromBinary(schema, expanded(source.proto())) as FileDescriptorProto;
      return proto;
    },
    toString: () => `file ${plain.name}.proto`,
  };
  files.set(file, source.json);
  return file;
}
