// Reads one file of a config into plain data, and finds the line of any key in it.
import { type Document, isMap, isNode, isPair, isScalar, isSeq, LineCounter, type Pair, visit } from "yaml";
import { codeOf, messageOf } from "../errors.ts";
import { inlineAliases, parseBounded, YamlError } from "./bounded-yaml.ts";
import { type Layer, type Mark, markKey } from "./overlay.ts";
import { EncodingError, readText } from "./text.ts";
import type { Diagnostic } from "./types.ts";
import { isMap as isPlainMap } from "./values.ts";
import { ambiguities, isMergeKey, syntaxIssue } from "./yaml-errors.ts";

const MARK_OF_TAG: Readonly<Record<string, Mark>> = { "!reset": "reset", "!override": "override" };

/** Each line of its message is one error: "file:line:column: key what is wrong". */
export class ConfigError extends Error {}

export interface ConfigFile extends Layer {
  /** Valid YAML that does not say what it seems to. */
  readonly ambiguous: ReturnType<typeof ambiguities>;
  offsetOf(at: Diagnostic["at"]): number;
  /** As "file:line:column". */
  placeOf(offset: number): string;
}

function readConfigText(file: string): string {
  try {
    return readText(file);
  } catch (error) {
    if (error instanceof EncodingError)
      throw new ConfigError(`${file}:${error.place}: the config cannot be read: ${error.problem}`);
    const problem = { ENOENT: "there is no such file", EISDIR: "it is a folder" }[codeOf(error) ?? ""];
    throw new ConfigError(`${file}: the config cannot be read: ${problem ?? messageOf(error)}`);
  }
}

/** Whether these ancestors lead into the payload of a job's task. */
export function isInTaskData(ancestors: readonly unknown[]): boolean {
  const [top, , task, data] = ancestors.filter(isPair).map(({ key }) => isScalar(key) && key.value);
  return top === "jobs" && task === "task" && data === "data";
}

/** Keeps 1.10, 007 and True as they were typed, since an argument or a variable must not be rewritten. */
function keepSpelling(document: Document): void {
  visit(document, {
    Scalar(place, node, ancestors) {
      const isTyped =
        ["number", "boolean"].includes(typeof node.value) || (place === "key" && node.value === null);
      const isRewritten = isTyped && String(node.value) !== node.source;
      if (!isRewritten) return;
      // A payload's 1.0 is a number. Only a whole one that a double would round, such as a long id, stays text.
      const isRounded = /^-?\d{16,}$/.test(node.source ?? "");
      if (place === "key" || isRounded || !isInTaskData(ancestors)) node.value = node.source;
    },
  });
}

/** The map's own, or else the one that it takes from an anchor. */
function pairOf(map: unknown, name: string): Pair | undefined {
  if (!isMap(map)) return undefined;
  const own = map.items.findLast(({ key }) => isScalar(key) && String(key.value) === name);
  if (own) return own;
  return map.items
    .filter(({ key }) => isMergeKey(key))
    .flatMap(({ value }) => (isSeq(value) ? value.items : [value]))
    .map((merged) => pairOf(merged, name))
    .find(Boolean);
}

/** The offset of the key that these steps lead to, or of the nearest one above it. */
function offsetOf(document: Document, at: Diagnostic["at"]): number {
  let node: unknown = document.contents;
  let offset = 0;
  for (const step of at) {
    // One item may be written with no list around it.
    if (step === 0 && !isSeq(node)) continue;
    const pair = pairOf(node, String(step));
    const item = isSeq(node) ? node.items[Number(step)] : undefined;
    const found = pair?.key ?? item;
    if (!isNode(found)) break;
    offset = found.range?.[0] ?? offset;
    node = pair ? pair.value : item;
  }
  return offset;
}

/** What an overlay says that plain data cannot hold. */
function marksIn(document: Document): Map<string, Mark> {
  const marks = new Map<string, Mark>();
  visit(document, {
    Pair(_, pair, ancestors) {
      const { value } = pair;
      const isBlank = !isNode(value) || (isScalar(value) && value.value === null && !value.source);
      const mark = MARK_OF_TAG[(isNode(value) && value.tag) || ""] ?? (isBlank ? "blank" : undefined);
      if (!mark) return;
      const pairs = [...ancestors.filter(isPair), pair];
      const keys = pairs.flatMap(({ key }) => (isMergeKey(key) ? [] : String(key)));
      // A map's own key hides the one that it takes from an anchor.
      const isHidden =
        keys.length < pairs.length &&
        keys.reduce<unknown>((node, key) => pairOf(node, key)?.value, document.contents) !== value;
      if (!isHidden) marks.set(markKey(keys), mark);
    },
  });
  return marks;
}

/** Throws a ConfigError if the file is not a YAML map. */
export function readConfigFile(file: string, isOverlay: boolean): ConfigFile {
  const lineCounter = new LineCounter();
  const text = readConfigText(file);
  const placeOf = (offset: number): string => {
    const { line, col } = lineCounter.linePos(offset);
    return `${file}:${line}:${col}`;
  };
  const failure = (offset: number, cause: string): ConfigError =>
    new ConfigError(`${placeOf(offset)}: ${cause}`);
  const bounded = <T>(step: () => T): T => {
    try {
      return step();
    } catch (error) {
      throw error instanceof YamlError ? failure(error.offset, error.message) : error;
    }
  };
  const document = bounded(() => parseBounded(text, lineCounter));
  const tags = new Set(
    document.warnings.filter(
      ({ code, pos }) => code === "TAG_RESOLVE_FAILED" && Object.hasOwn(MARK_OF_TAG, text.slice(...pos)),
    ),
  );
  const [tag] = tags;
  if (tag && !isOverlay)
    throw failure(
      tag.pos[0],
      `${text.slice(...tag.pos)} belongs in a file that is laid over another; name that one first, as in -f BASE -f THIS`,
    );
  document.warnings = document.warnings.filter((warning) => !tags.has(warning));
  const syntax = syntaxIssue(document, text);
  if (syntax) throw failure(syntax.offset, syntax.text);
  const ambiguous = ambiguities(document, text, lineCounter);

  keepSpelling(document);
  bounded(() => inlineAliases(document));
  let content: unknown;
  try {
    content = document.toJS();
  } catch (error) {
    throw failure(0, `this is not valid YAML: ${messageOf(error)}`);
  }
  // A file that was cut short must not be read as an order to stop everything, or to undo what it said.
  if (content === null)
    throw failure(
      0,
      `the config is empty; write \`children: {}\` to ${isOverlay ? "change" : "run"} nothing`,
    );
  if (!isPlainMap(content)) throw failure(0, "the config must be a map with keys such as children");
  return {
    // As in a compose file, keys that begin with x- hold what anchors refer to.
    written: Object.fromEntries(Object.entries(content).filter(([key]) => !key.startsWith("x-"))),
    marks: isOverlay ? marksIn(document) : new Map(),
    ambiguous,
    offsetOf: (at) => offsetOf(document, at),
    placeOf,
  };
}
