// How a key is declared. Its parsing, its place and type in the resolved config, the JSON Schema, the reference and
// a child's digest all follow from the declaration.
import * as z from "zod/mini";
import { didYouMean, meantBy } from "./suggestions.ts";
import { annotated, mapLike, type Type } from "./values.ts";

export interface KeyOptions {
  /** The property of the resolved config that `fieldsOf` copies the value to. Without it, a resolver reads the key. */
  readonly field?: string;
  /** As a user would write it. A field whose key has none is null when the key is absent. */
  readonly default?: string | number | boolean | readonly never[];
  /** What the reference shows as the default, where that is not a plain value. */
  readonly defaultText?: string;
  /** For a key of a program or a pool: a change restarts its processes. See digest.ts. */
  readonly restarts?: true;
  /** For the reference and the JSON Schema. The resolver reports a missing key, since it can say more. */
  readonly required?: true;
  /** What an editor offers for free text. */
  readonly examples?: readonly string[];
}

export interface Key<T = unknown, Options extends KeyOptions = KeyOptions> {
  readonly schema: z.ZodMiniOptional<Type<T>>;
  readonly options: Options;
  /** The default, parsed. */
  readonly defaultValue: Options extends { default: unknown } ? T : T | null;
}

export type Keys = Readonly<Record<string, Key>>;

/** A section as the user wrote it, with each value parsed. */
export type Input<K extends Keys> = { readonly [Name in keyof K]?: z.output<K[Name]["schema"]> };

/** What `fieldsOf` makes of a section. */
export type Fields<K extends Keys> = {
  readonly [Name in keyof K as K[Name]["options"] extends { field: infer Field extends string }
    ? Field
    : never]: K[Name]["defaultValue"];
};

/** `description` is Markdown, with links that start from the reference's page. It names every word that the key takes. */
export function key<T, const Options extends KeyOptions = Record<never, never>>(
  type: Type<T>,
  description: string,
  options = {} as Options,
): Key<T, Options> {
  const defaultValue = options.default === undefined ? null : type.parse(options.default);
  const schema = annotated(z.optional(type), { key: { description, ...options } });
  return { schema, options, defaultValue } as Key<T, Options>;
}

interface SectionOptions {
  /** Gives it a table of its own in the reference. Without one, its keys are listed under the key that holds it. */
  readonly id?: string;
  /** What to say of keys that belong somewhere else. */
  readonly hints?: Readonly<Record<string, string>>;
}

/** A map with the given keys and no others. */
export function section<K extends Keys>(keys: K, { id, hints = {} }: SectionOptions = {}): Type<Input<K>> {
  const known = Object.keys(keys);
  const type = mapLike(
    z.object(Object.fromEntries(Object.entries(keys).map(([name, { schema }]) => [name, schema]))),
    () => `must be a map with keys such as ${known.slice(0, 3).join(", ")}`,
    (name, given) => {
      if (Object.hasOwn(keys, name)) return undefined;
      if (Object.hasOwn(hints, name)) return { message: `${hints[name]}` };
      const meant = meantBy(name, known);
      const candidates = meant ? [meant] : known.filter((each) => !Object.hasOwn(given, each));
      return { message: `is not a known key${didYouMean(meant)}`, candidates };
    },
  );
  return annotated(type as Type<Input<K>>, { ...(id && { id }), additionalProperties: false });
}

/** The value or the default of each key that has a `field`. */
export function fieldsOf<K extends Keys>(keys: K, input: NoInfer<Input<K>> = {}): Fields<K> {
  const fields: Record<string, unknown> = {};
  for (const name in keys) {
    const { options, defaultValue } = keys[name] as Key;
    if (options.field) fields[options.field] = input[name] === undefined ? defaultValue : input[name];
  }
  return fields as Fields<K>;
}
