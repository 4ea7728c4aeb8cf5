// heartwood.schema.json. It holds the form of each value; how the values fit together is left to `validate`.
import * as z from "zod/mini";
import type { KeyOptions } from "../../lib/config/key.ts";
import { configSchema } from "../../lib/config/keys/top.ts";
import { DURATION, SIZE } from "../../lib/config/units.ts";
import { FLAG_WORDS } from "../../lib/config/values.ts";

/** A node of JSON Schema, with the annotations of lib/config: `key`, `scalar` and `isFilled`. */
export interface Schema {
  readonly key?: KeyOptions & { readonly description: string };
  readonly scalar?: string;
  readonly enum?: readonly string[];
  readonly anyOf?: readonly Schema[];
  readonly allOf?: readonly Schema[];
  readonly properties?: Readonly<Record<string, Schema>>;
  readonly additionalProperties?: Schema | false;
  readonly definitions?: Readonly<Record<string, Schema>>;
  readonly [keyword: string]: unknown;
}

/** What zod makes of the declared keys. */
export function declaredSchema(): Schema {
  return z.toJSONSchema(configSchema, { target: "draft-7", io: "input", unrepresentable: "any" }) as Schema;
}

/** JSON Schema's patterns have no flags. `source` must have no letter inside [ ]. */
function inAnyCase(source: string): Schema {
  const pattern = source.replace(/\\.|([a-z])|(_)/g, (whole, letter?: string, dash?: string) => {
    if (dash) return "[-_]";
    return letter ? `[${letter}${letter.toUpperCase()}]` : whole;
  });
  return { type: "string", pattern };
}

function wordsSchema(words: readonly string[]): Schema {
  return inAnyCase(`^(?:${words.join("|")})$`);
}

/** Also takes text with a ${VAR} in it. */
function orFilled(schema: Schema): Schema {
  return { ...schema, pattern: `${schema.pattern}|\\$\\{[A-Za-z_]\\w*(?::-[^}]*)?\\}` };
}

const SCALARS: Readonly<Record<string, Schema>> = {
  text: { type: ["string", "number", "boolean"] },
  flag: { anyOf: [{ type: "boolean" }, orFilled(wordsSchema([...FLAG_WORDS.yes, ...FLAG_WORDS.no]))] },
  duration: {
    ...orFilled(inAnyCase(DURATION.source)),
    type: ["number", "string"],
    minimum: 0,
    patternErrorMessage: "A duration is a number of seconds, or 500ms, 30s, 5m, 1h30m, 2d",
  },
  size: {
    ...orFilled(inAnyCase(SIZE.source)),
    type: ["number", "string"],
    minimum: 1,
    patternErrorMessage: "A size is a number of bytes, or 64KB, 10MB, 1G",
  },
};

/** The default as a user would write it, if it is the same wherever the key is used. */
export function plainDefault({ default: value, defaultText }: KeyOptions): unknown {
  return defaultText || Array.isArray(value) ? undefined : value;
}

/** Widens a node to every spelling that Heartwood takes, and turns its annotations into what editors read. */
function forEditors({ key, isFilled: _, ...node }: Schema): Schema {
  if (key) {
    const text = `${key.description}.${key.defaultText ? ` Default: ${key.defaultText}.` : ""}`;
    const markdownDescription = text.replace(/\[([^\]]+)\]\([^)]+\)/g, "$1");
    const schema = forEditors(node);
    return {
      description: markdownDescription.replaceAll("`", ""),
      markdownDescription,
      default: plainDefault(key),
      examples: key.examples,
      // In this draft, whatever stands beside a $ref is ignored.
      ...(schema.$ref ? { allOf: [schema] } : schema),
    };
  }
  if (node.allOf?.[0]) return forEditors(node.allOf[0]);
  if (node.scalar) return { $ref: `#/definitions/${node.scalar}` };
  if (node.enum) return { anyOf: [{ enum: node.enum }, wordsSchema(node.enum)] };
  if (node.minimum !== undefined)
    return orFilled({
      ...node,
      type: [node.type, "string"],
      pattern: node.type === "integer" ? "^\\d+$" : "^[\\d.]+$",
    });
  if (node.items) return { ...node, items: forEditors(node.items as Schema) };
  if (node.anyOf) {
    // Where no form fits, an editor explains the first, and a list of words says more than "object".
    const forms = node.anyOf.toSorted((a, b) => Number("enum" in b) - Number("enum" in a));
    return { anyOf: forms.map(forEditors).flatMap((form) => form.anyOf ?? form) };
  }
  if (node.additionalProperties)
    return { ...node, type: ["object", "null"], additionalProperties: forEditors(node.additionalProperties) };
  if (!node.properties) return node;
  const required = Object.keys(node.properties).filter((name) => node.properties?.[name]?.key?.required);
  return {
    ...(required.length > 0 ? { type: "object", required } : { type: ["object", "null"] }),
    properties: eachForEditors(node.properties),
    additionalProperties: false,
  };
}

function eachForEditors(nodes: Readonly<Record<string, Schema>> = {}): Record<string, Schema> {
  return Object.fromEntries(Object.entries(nodes).map(([name, node]) => [name, forEditors(node)]));
}

export function jsonSchema(declared: Schema): string {
  const schema = {
    $schema: declared.$schema,
    $comment: "Made by `npm run generate`. Do not edit it.",
    title: "heartwood.yaml",
    ...forEditors(declared),
    type: "object",
    patternProperties: { "^x-": { description: "Free for YAML anchors." } },
    definitions: { ...eachForEditors(declared.definitions), ...SCALARS },
  };
  return `${JSON.stringify(schema, null, 2)}\n`;
}
