// The body of docs/reference/rpc.md, from the comments in proto/ and the services' own access rules.
import { execFileSync } from "node:child_process";
import { join } from "node:path";
import {
  createFileRegistry,
  type DescEnum,
  type DescField,
  type DescMessage,
  type DescMethod,
  type DescService,
  fromBinary,
  ScalarType,
} from "@bufbuild/protobuf";
import { nestedTypes } from "@bufbuild/protobuf/reflect";
import { type FileDescriptorProto, FileDescriptorSetSchema } from "@bufbuild/protobuf/wkt";
import { ACCESS as router } from "../../services/gateway/router/access.ts";
import { ACCESS as heartbeat } from "../../services/heartbeat-collector/access.ts";
import { ACCESS as pool } from "../../services/pool-manager/rpc/access.ts";
import { ACCESS as restart } from "../../services/restart-manager/access.ts";
import { ACCESS as supervisor } from "../../services/supervisor/rpc/access.ts";
import { table } from "./markdown.ts";

/** In the page's order. */
const ACCESS: Readonly<Record<string, Readonly<Record<string, readonly string[]>>>> = {
  SupervisorService: supervisor,
  PoolService: pool,
  HeartbeatService: heartbeat,
  RestartService: restart,
  RouterService: router,
};

/** The lists in a descriptor that a comment's path goes through, by their field numbers in descriptor.proto. */
const LISTS: Readonly<Record<string, Readonly<Record<number, string>>>> = {
  FileDescriptorProto: { 4: "messageType", 5: "enumType", 6: "service" },
  DescriptorProto: { 2: "field", 3: "nestedType", 4: "enumType", 8: "oneofDecl" },
  EnumDescriptorProto: { 2: "value" },
  ServiceDescriptorProto: { 2: "method" },
};

type Type = DescMessage | DescEnum;
type Descriptor = { readonly $typeName: string };

function descriptorAt(
  from: Descriptor | undefined,
  [list, index = -1, ...rest]: number[],
): Descriptor | undefined {
  if (!from || list === undefined) return from;
  const name = LISTS[from.$typeName.replace("google.protobuf.", "")]?.[list];
  return name === undefined ? undefined : descriptorAt(Reflect.get(from, name)[index], rest);
}

/** A comment is plain text, so what Markdown would act on is escaped, except between backticks. */
function asMarkdown(comment: string): string {
  const escaped = comment.replace(/(`[^`]*`)|[*<[\\]/g, (found, code?: string) => code ?? `\\${found}`);
  return escaped.trim().replace(/\s*\n\s*/g, " ");
}

function commentsIn(file: FileDescriptorProto): [Descriptor | undefined, string][] {
  return (file.sourceCodeInfo?.location ?? [])
    .filter(({ leadingComments }) => leadingComments)
    .map(({ path, leadingComments }) => [descriptorAt(file, path), asMarkdown(leadingComments)]);
}

/** The messages of OTLP are no part of any call. */
function isOurs({ typeName }: Type): boolean {
  return !typeName.startsWith("google.") && !typeName.startsWith("heartwood.otlp.");
}

class Page {
  readonly #comments: ReadonlyMap<unknown, string>;
  readonly #types: readonly Type[];

  constructor(files: readonly FileDescriptorProto[], types: readonly Type[]) {
    this.#comments = new Map(files.flatMap(commentsIn));
    this.#types = types;
  }

  #comment({ proto }: { proto: Descriptor }): string {
    return this.#comments.get(proto) ?? "";
  }

  /** With its package only where another has the same name. */
  #title(type: Type): string {
    const isShared = this.#types.some((other) => other !== type && other.name === type.name);
    return isShared ? type.typeName : type.name;
  }

  #link(type: Type): string {
    const anchor = this.#title(type).toLowerCase().replaceAll(".", "");
    return isOurs(type) ? `[${type.name}](#${anchor})` : type.name;
  }

  #typeOf(field: DescField): string {
    const named = field.message ?? field.enum;
    const scalar = (type?: ScalarType): string => ScalarType[type ?? ScalarType.STRING].toLowerCase();
    const one = named ? this.#link(named) : scalar(field.scalar);
    if (field.fieldKind === "map") return `map of ${scalar(field.mapKey)} to ${one}`;
    if (field.fieldKind === "list") return `list of ${one}`;
    if (field.oneof) return `${one}, one of \`${field.oneof.name}\``;
    return field.proto.proto3Optional ? `optional ${one}` : one;
  }

  #call(method: DescMethod): string[] {
    const scopes = ACCESS[method.parent.name]?.[method.localName];
    if (!scopes) throw new Error(`${method.parent.name}.${method.name} has no access rule`);
    const side = (type: Type, isStream: boolean): string =>
      `${isStream ? "stream of " : ""}${this.#link(type)}`;
    const { clientStreaming, serverStreaming } = method.proto;
    const types = `${side(method.input, clientStreaming)} → ${side(method.output, serverStreaming)}`;
    return [`\`${method.name}\``, `${this.#comment(method)}<br>${types}`, ["admin", ...scopes].join(", ")];
  }

  service(service: DescService): string[] {
    const source = `[\`${service.typeName}\`](../../proto/${service.file.proto.name})`;
    const calls = service.methods.map((method) => this.#call(method));
    return [
      `## ${service.name}`,
      `${source}. ${this.#comment(service)}`,
      table(["Call", "Does", "Tokens"], calls),
    ];
  }

  type(type: Type): string[] {
    const heading = [`### ${this.#title(type)}`, this.#comment(type)];
    if (type.kind === "enum") {
      const values = type.values.map((value) => [`\`${value.name}\``, this.#comment(value)]);
      return [...heading, table(["Value", "Meaning"], values)];
    }
    const fields = type.fields.map((field) => [
      `\`${field.name}\``,
      this.#typeOf(field),
      this.#comment(field),
    ]);
    return [
      ...heading,
      fields.length > 0 ? table(["Field", "Type", "Meaning"], fields) : "It has no fields.",
    ];
  }
}

export function rpcParts(root: string): Record<string, string> {
  // The descriptors in gen/ have no comments.
  const buf = join(root, "node_modules", "@bufbuild", "buf", "bin", "buf");
  const bytes = execFileSync(process.execPath, [buf, "build", "-o", "-"], { cwd: root, maxBuffer: 2 ** 26 });
  const set = fromBinary(FileDescriptorSetSchema, bytes);
  const order = Object.keys(ACCESS);
  const files = [...createFileRegistry(set).files];
  const services = files
    .flatMap((file) => file.services)
    .sort((a, b) => order.indexOf(a.name) - order.indexOf(b.name));
  const types = files
    .flatMap((file) => [...nestedTypes(file)])
    .filter((type) => type.kind === "message" || type.kind === "enum")
    .filter(isOurs)
    .sort((a, b) => a.name.localeCompare(b.name, "en"));
  const page = new Page(set.file, types);
  const blocks = [
    ...services.flatMap((each) => page.service(each)),
    "## Messages and enums",
    ...types.flatMap((each) => page.type(each)),
  ];
  return { calls: blocks.filter(Boolean).join("\n\n") };
}
