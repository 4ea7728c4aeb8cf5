// Writes a config as a person would.
import { Document, isCollection, isMap, isScalar, isSeq, visit, type YAMLMap } from "yaml";
import { isInTaskData } from "./config-file.ts";

const ONE_LINE_CHARACTERS = 100;
/** The others follow as they come. */
const FIRST_KEYS = [
  "command",
  "schedule",
  "cwd",
  "enabled",
  "replicas",
  "port",
  "env_file",
  "env",
  "depends_on",
  "ready",
  "health",
  "restart",
];

/** Text that the YAML library would write in a form that is refused, or is read back as something else. */
const NEEDS_QUOTES = [
  /^<<$/,
  // As a block, white space alone is taken for the block's indentation.
  /^[ \t\n]+$/,
  // A config refuses these unless they are quoted, since they mostly come from a word processor.
  /^[\u201c\u2018]|[\u00a0\u202f\u200b\ufeff]/,
];

function spaceOut(map: YAMLMap): void {
  for (const { key } of map.items.slice(1)) if (isScalar(key)) key.spaceBefore = true;
}

/** Short maps and lists go on one line, and a blank line stands between children. */
function arrange(entry: YAMLMap): void {
  const rank = (key: unknown): number => FIRST_KEYS.indexOf(String(key)) + 1 || FIRST_KEYS.length + 1;
  entry.items.sort((a, b) => rank(a.key) - rank(b.key));
  for (const pair of entry.items) {
    const [key, value] = [String(pair.key), pair.value];
    if (!isCollection(value)) continue;
    if (isMap(value) && ["children", "worker_pools", "jobs"].includes(key)) {
      spaceOut(value);
      for (const child of value.items) if (isMap(child.value)) arrange(child.value);
    } else if (key === "restart" && isMap(value) && value.items.length === 1 && value.has("policy")) {
      pair.value = value.get("policy", true);
    } else if (key === "env_file" && isSeq(value) && value.items.length === 1) {
      pair.value = value.items[0];
    } else {
      const json = JSON.stringify(value);
      value.flow = key !== "env" && json.length <= ONE_LINE_CHARACTERS && !json.includes("\\n");
    }
  }
}

export function render(config: object): string {
  const document = new Document(config, { aliasDuplicateObjects: false });
  if (isMap(document.contents)) {
    spaceOut(document.contents);
    arrange(document.contents);
  }
  visit(document, {
    Scalar(place, node, ancestors) {
      // A config takes 8080 for "8080", so it needs no quotes, except in a task's payload.
      const isNumber = typeof node.value === "string" && /^(0|[1-9]\d{0,14})$/.test(node.value);
      if (isNumber && place !== "key" && !isInTaskData(ancestors)) node.value = Number(node.value);
      if (NEEDS_QUOTES.some((pattern) => pattern.test(String(node.value)))) node.type = "QUOTE_DOUBLE";
    },
  });
  // Otherwise long quoted text is spread over lines, where a line of one space gains a backslash.
  return document.toString({ lineWidth: 0, flowCollectionPadding: false, doubleQuotedAsJSON: true });
}
