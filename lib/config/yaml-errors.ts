// What is wrong with a config as YAML, in words that name the cause. No message quotes a value, which may be a secret.
import {
  type Document,
  isAlias,
  isMap,
  isNode,
  isPair,
  isScalar,
  isSeq,
  type LineCounter,
  type Scalar,
  visit,
  type YAMLError,
} from "yaml";
import { CURLY_QUOTED, WINDOWS_PATH } from "./text.ts";
import type { Diagnostic } from "./types.ts";

export interface YamlIssue {
  readonly offset: number;
  readonly text: string;
}

const UNQUOTED = "a value that begins with ! or * must be quoted";
const BACKSLASH = "in double quotes a \\ begins an escape, such as \\n; use single quotes";
const INVISIBLE = /[\u00a0\u202f\u200b\ufeff]/;
const INVISIBLE_CAUSE = "this line has a no-break space or a zero-width one; use a plain space";

function invalid(offset: number, cause: string): YamlIssue {
  return { offset, text: `this is not valid YAML: ${cause}` };
}

/** The parser takes these, or finds them later and with no place. */
function unreportedIssue(document: Document): YamlIssue | undefined {
  const anchors = new Map<string, unknown>();
  const mayMerge = (node: unknown): boolean => isMap(isAlias(node) ? anchors.get(node.source) : node);
  const merges: unknown[] = [];
  let found: YamlIssue | undefined;
  visit(document, {
    Pair(_, { key, value }) {
      if (isMergeKey(key)) merges.push(...(isSeq(value) ? value.items : [value]));
    },
    Node(key, node) {
      const offset = node.range?.[0] ?? 0;
      if (isAlias(node) && !anchors.has(node.source))
        found ??= invalid(offset, `${UNQUOTED}, unless it names an earlier anchor`);
      if (key === "key" && isScalar(node) && node.type === "PLAIN" && INVISIBLE.test(node.source ?? ""))
        found ??= invalid(offset, INVISIBLE_CAUSE);
      if (node.anchor) anchors.set(node.anchor, node);
    },
  });
  const isList = (node: unknown): boolean => isAlias(node) && isSeq(anchors.get(node.source));
  const odd = merges.find((node) => !mayMerge(node) && !isList(node));
  return found ?? (isNode(odd) ? invalid(odd.range?.[0] ?? 0, "<< takes a map, as in <<: *name") : undefined);
}

export function isMergeKey(key: unknown): boolean {
  return isScalar(key) && key.type === "PLAIN" && key.source === "<<";
}

function causeOf({ code, message, pos: [offset] }: YAMLError, text: string): string {
  const [before, after] = [text.slice(text.lastIndexOf("\n", offset - 1) + 1, offset), text.slice(offset)];
  const line = before + (/^.*/.exec(after)?.[0] ?? "");
  if (code === "BAD_DQ_ESCAPE") return BACKSLASH;
  if (code === "TAG_RESOLVE_FAILED" || /^[^:]*: +\*[/ ]/.test(line)) return UNQUOTED;
  if (before.endsWith("$") && after.startsWith("{"))
    return "inside [ ] or { }, a value that holds ${VAR} must be quoted";
  if (code === "BLOCK_AS_IMPLICIT_KEY" && /:( |$)/.test(line.slice(before.length)))
    return 'a value that holds ": " must be quoted';
  if (code === "UNEXPECTED_TOKEN" && /["'] *$/.test(before))
    return "a value that begins with a quote ends at the next; put the other kind of quote around it all";
  return message.replace(/: .*/s, "");
}

/** Only the first, since the others mostly follow from it. What cannot be seen in an editor is named. */
export function syntaxIssue(document: Document, text: string): YamlIssue | undefined {
  const [first] = [...document.errors, ...document.warnings];
  if (!first) return unreportedIssue(document);
  const invisible = [
    [/^ *\t+ *[^\s#]/m, "this line is indented with a tab; use spaces"],
    [RegExp(`^[^#"'\\n]*${INVISIBLE.source}`, "m"), INVISIBLE_CAUSE],
    [/^```/m, "this line is a Markdown fence; remove it"],
  ] as const;
  const found = first.code !== "TAG_RESOLVE_FAILED" && invisible.find(([pattern]) => pattern.test(text));
  return found ? invalid(text.search(found[0]), found[1]) : invalid(first.pos[0], causeOf(first, text));
}

function misreading(node: Scalar, text: string): string | undefined {
  const [start = 0, end = 0] = node.range ?? [];
  const typed = text.slice(start, end);
  if (node.type === "QUOTE_DOUBLE" && WINDOWS_PATH.test(typed.slice(1)))
    return `this looks like a Windows path, but ${BACKSLASH}`;
  if (node.type !== "PLAIN") return undefined;
  if (CURLY_QUOTED.test(typed))
    return "this value is in curly quotes; use straight ones, around these if they are meant";
  return INVISIBLE.test(typed) ? `${INVISIBLE_CAUSE}, or quote the value` : undefined;
}

function keysAlong(path: readonly unknown[]): string[] {
  return path.flatMap((node) => (isPair(node) && isScalar(node.key) ? [String(node.key.value)] : []));
}

/** Valid YAML that does not say what it seems to: a repeated key, or a value that would be misread. */
export function ambiguities(
  document: Document,
  text: string,
  lines: LineCounter,
): (YamlIssue & { readonly at: Diagnostic["at"] })[] {
  const found: ReturnType<typeof ambiguities> = [];
  visit(document, {
    // The parser's own check compares each key with every other, which is slow for thousands of children.
    Map(_, map, path) {
      const offsets = new Map<string, number>();
      for (const { key } of map.items) {
        if (!isScalar(key) || isMergeKey(key)) continue;
        const [name, offset] = [key.source ?? String(key.value), key.range?.[0] ?? 0];
        const first = offsets.get(name);
        if (first === undefined) offsets.set(name, offset);
        else {
          const cause = `${name} is written twice; the first is on line ${lines.linePos(first).line}`;
          found.push({ offset, text: cause, at: [...keysAlong(path), name] });
        }
      }
    },
    Scalar(_, node, path) {
      const cause = misreading(node, text);
      if (cause) found.push({ offset: node.range?.[0] ?? 0, text: cause, at: keysAlong(path) });
    },
  });
  return found;
}
