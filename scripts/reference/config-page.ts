// The tables of the config's reference: one for the top level, and one for each section that has an `id`.
import { isDeepStrictEqual } from "node:util";
import { plainDefault, type Schema } from "./json-schema.ts";
import { table } from "./markdown.ts";

/** The tables that show a shared key in full, and what the other tables call them. */
const HOMES = { program: "[a program](#a-program)", ready: "`ready`", limits: "[`limits`](#limits)" };

interface Row {
  /** The keys above it in the same table, as in "logs.". */
  readonly parent: string;
  readonly name: string;
  readonly key: NonNullable<Schema["key"]>;
  readonly node: Schema;
}

export function rowsOf(schema: Schema, parent = ""): Row[] {
  if (schema.anyOf) return schema.anyOf.flatMap((form) => rowsOf(form, parent));
  if (schema.additionalProperties) return rowsOf(schema.additionalProperties, `${parent}NAME.`);
  return Object.entries(schema.properties ?? {}).flatMap(([name, node]) =>
    node.key ? [{ parent, name, key: node.key, node }, ...rowsOf(node, `${parent}${name}.`)] : [],
  );
}

function defaultOf({ key }: Row): string {
  if (key.required) return "Required";
  return plainDefault(key) === undefined ? (key.defaultText ?? "") : `\`${key.default}\``;
}

/**
 * Whether a row shows the key that `home` does. Two keys can be declared alike and mean different things, as
 * `rate.per` and `spend.NAME.per` do, so the row's path must also end with the other's.
 */
function isSameKey(row: Row, home: Row): boolean {
  const pathOf = ({ parent, name }: Row): string => `.${parent}${name}`;
  return pathOf(row).endsWith(pathOf(home)) && isDeepStrictEqual(row.key, home.key);
}

function keysTable(id: string, sections: Readonly<Record<string, Schema>>): string {
  const homeOf = (row: Row): string | undefined =>
    Object.entries(HOMES).find(
      ([home]) => home !== id && rowsOf(sections[home] ?? {}).some((each) => isSameKey(row, each)),
    )?.[1];
  const rows = rowsOf(sections[id] ?? {});
  const lines: string[][] = [];
  let last: { home?: string; parent: string } | undefined;
  for (const row of rows) {
    const { parent, name, key } = row;
    const home = homeOf(row);
    // Neighbours that are described in the same table share a line.
    const shared = home && last?.home === home && last.parent === parent && lines.at(-1);
    if (shared) shared[0] += `, \`${name}\``;
    else
      lines.push([
        `\`${parent}${name}\``,
        ...(home ? ["", `As for ${home}`] : [defaultOf(row), key.description]),
      ]);
    last = { home, parent };
  }
  const text = table(["Key", "Default", "Meaning"], lines);
  if (id !== "program" && id !== "pool") return text;
  const names = rows.filter(({ key }) => key.restarts).map(({ name }) => `\`${name}\``);
  return `${text}\n\nA reload restarts its processes if one of these has changed: ${names.join(", ")}, the top-level \`login_env\`, or a \`max_handles\` that is enforced.`;
}

export function configParts(declared: Schema): Record<string, string> {
  const sections = { top: declared, ...declared.definitions };
  return Object.fromEntries(Object.keys(sections).map((id) => [id, keysTable(id, sections)]));
}
