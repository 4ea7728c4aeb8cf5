// Parses YAML at a cost that grows no faster than its text, whatever that holds.
import {
  Composer,
  type CST,
  type Document,
  isAlias,
  isCollection,
  isNode,
  isPair,
  isScalar,
  Lexer,
  type LineCounter,
  type Node,
  Parser,
} from "yaml";

/** Maps and lists. A config's 16 levels of children take 32. */
const MAX_DEPTH = 64;
const MAX_EXPANDED_BYTES = 32 * 1024 ** 2;
/** What each key and value counts for, besides its text. */
const NODE_BYTES = 16;

export class YamlError extends Error {
  readonly offset: number;

  constructor(offset: number, message: string) {
    super(message);
    this.offset = offset;
  }
}

const tooDeep = (offset: number): YamlError =>
  new YamlError(offset, `maps and lists are nested more than ${MAX_DEPTH} deep`);

function* tokensOf(text: string, lines: LineCounter | undefined): Generator<CST.Token> {
  const parser = new Parser(lines?.addNewLine);
  lines?.addNewLine(0);
  for (const lexeme of new Lexer().lex(text)) {
    for (const token of parser.next(lexeme)) {
      yield token;
      // Only the first error is reported, and each costs a stack trace.
      if (token.type === "error") return;
    }
    // The stack also holds the document, and the scalar that is being read.
    if (parser.stack.length > MAX_DEPTH + 2) throw tooDeep(parser.offset);
  }
  yield* parser.end();
}

/** Syntax errors are in the document. Repeated keys are left for the caller to find. */
export function parseBounded(text: string, lines?: LineCounter): Document {
  const composer = new Composer({ merge: true, uniqueKeys: false, logLevel: "error" });
  const [first, second] = composer.compose(tokensOf(text, lines), true, text.length);
  if (second && first?.errors.length === 0)
    throw new YamlError(
      second.range[0],
      "this is not valid YAML: a second document begins here; remove the ---",
    );
  return first as Document;
}

interface Extent {
  readonly bytes: number;
  readonly depth: number;
}

/**
 * Puts in the place of each alias the node that it names, unless the whole would be too large. The
 * parser's own way searches the document for each alias, and bounds their number but not their size.
 */
export function inlineAliases(document: Document): void {
  const anchors = new Map<string, Node>();
  const extents = new Map<unknown, Extent>();
  const inline = (node: unknown): [node: unknown, extent: Extent] => {
    const offset = (isNode(node) && node.range?.[0]) || 0;
    if (isAlias(node)) {
      const target = anchors.get(node.source);
      const extent = extents.get(target);
      if (!extent) throw new YamlError(offset, "this alias is inside the anchor that it names");
      return [target, extent];
    }
    if (isNode(node) && node.anchor) anchors.set(node.anchor, node);
    let bytes = NODE_BYTES + (isScalar(node) ? (node.source?.length ?? 0) : 0);
    let depth = Number(isCollection(node));
    const take = (inner: unknown): unknown => {
      const [inlined, extent] = inline(inner);
      bytes += extent.bytes;
      depth = Math.max(depth, extent.depth + 1);
      return inlined;
    };
    if (isCollection(node)) {
      for (const [index, item] of node.items.entries()) {
        if (isPair(item)) [item.key, item.value] = [take(item.key), take(item.value)];
        else node.items[index] = take(item);
      }
    }
    if (depth > MAX_DEPTH) throw tooDeep(offset);
    if (bytes > MAX_EXPANDED_BYTES)
      throw new YamlError(offset, "with its aliases written out, this would be larger than 32 MB");
    if (isNode(node) && node.anchor) extents.set(node, { bytes, depth });
    return [node, { bytes, depth }];
  };
  inline(document.contents);
}
