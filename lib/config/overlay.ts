// Lays one config file over another, and remembers which file each value came from.
import { didYouMean, nearest } from "./suggestions.ts";
import type { Diagnostic } from "./types.ts";
import { isMap } from "./values.ts";

type Keys = Diagnostic["at"];
type Written = Record<string, unknown>;

/** The maps whose keys are names that the user chose, to which none of the rules below apply. */
const NAMED = ["children", "worker_pools", "jobs", "env", "strategies", "resource_limits", "spend"];
/** The lists that an overlay adds to. It replaces any other, such as a command's words. */
const APPENDED = ["env_file", "depends_on", "watch", "watch_ignore", "sinks"];
/** For a key that takes a word or a map, the key of the map that the word stands for. */
const SHORTHANDS: Readonly<Record<string, string>> = {
  restart: "policy",
  limits: "profile",
  check: "command",
  before_start: "command",
  after_stop: "command",
};
/** `ready` and `health` take one of these, so an overlay that names one replaces any other. */
const CHECKS = ["tcp", "http", "grpc", "command", "log", "after", "exit", "heartbeat", "notify"];
const MAX_SUGGESTIONS = 25;

/** `blank` is a key with nothing after it. The others are the tags of the same names. */
export type Mark = "reset" | "override" | "blank";

export function markKey(at: Keys): string {
  return at.join("\0");
}

/** One file's content. */
export interface Layer {
  readonly written: Written;
  readonly marks: ReadonlyMap<string, Mark>;
}

/** Where something is written: the index of its file, and its keys there. */
export interface Origin {
  readonly layer: number;
  readonly at: Keys;
}

interface Traced extends Origin {
  readonly value: unknown;
  /** Set if the value is made of more than one file's. */
  readonly parts?: ReadonlyMap<string | number, Traced>;
}

export interface Merged {
  readonly written: Written;
  /** The mistakes that only an overlay can have. */
  readonly problems: readonly (Diagnostic & Origin)[];
  originOf(at: Keys): Origin;
}

interface Laying {
  readonly marks: Layer["marks"];
  readonly problems: (Diagnostic & Origin)[];
}

function partsOf({ value, layer, at, parts }: Traced): Map<string | number, Traced> {
  if (parts) return new Map(parts);
  const entries = Array.isArray(value) ? [...value.entries()] : Object.entries(isMap(value) ? value : {});
  return new Map(entries.map(([step, inner]) => [step, { value: inner, layer, at: [...at, step] }]));
}

function mapOf(origin: Origin, parts: Map<string | number, Traced>): Traced {
  const value = Object.fromEntries([...parts].map(([key, part]) => [key, part.value]));
  return { ...origin, value, parts };
}

function expanded(word: Traced, key: string): Traced {
  return typeof word.value === "string" || Array.isArray(word.value)
    ? mapOf(word, new Map([[key, word]]))
    : word;
}

/** Each item is kept once. One item may be written with no list around it. */
function appended(below: Traced, above: Traced): Traced {
  const itemsOf = (list: Traced): Traced[] =>
    Array.isArray(list.value) ? [...partsOf(list).values()] : list.value === null ? [] : [list];
  const earlier = itemsOf(below);
  const known = new Set(earlier.map(({ value }) => JSON.stringify(value)));
  const items = [...earlier, ...itemsOf(above).filter(({ value }) => !known.has(JSON.stringify(value)))];
  return { ...above, value: items.map(({ value }) => value), parts: new Map(items.entries()) };
}

/** `key` is the config's key that holds the two, or "" if they are under a name. */
function layValue(laying: Laying, key: string, below: Traced | undefined, above: Traced): Traced {
  const { value } = above;
  const isAppended = APPENDED.includes(key);
  // With all the lines under a key commented out, the file says nothing about it.
  if (value === null) return below && (isAppended || typeof below.value === "object") ? below : above;
  if (isAppended)
    return !below || (Array.isArray(value) && value.length === 0) ? above : appended(below, above);
  const shorthand = Object.hasOwn(SHORTHANDS, key) ? SHORTHANDS[key] : undefined;
  // A profile's name stands for all the limits, where the other words stand for one key.
  if (below && shorthand && (isMap(value) || (key !== "limits" && isMap(below.value))))
    return layValue(laying, "", expanded(below, shorthand), expanded(above, shorthand));
  if (isMap(value)) return layMap(laying, key, below, above);
  return value === true && isMap(below?.value) && ["heartbeat", "breaker", "tty"].includes(key)
    ? below
    : above;
}

function layMap(laying: Laying, key: string, below: Traced | undefined, above: Traced): Traced {
  const parts = below && isMap(below.value) ? partsOf(below) : new Map<string | number, Traced>();
  const given = partsOf(above);
  if ((key === "ready" || key === "health") && CHECKS.some((kind) => given.get(kind)?.value))
    for (const kind of CHECKS) if (!given.has(kind)) parts.delete(kind);
  for (const [name, part] of given) {
    const mark = laying.marks.get(markKey(part.at));
    const isPayload = key === "task" && name === "data";
    if (mark === "reset" || (part.value === null && !mark && !isPayload)) {
      if (parts.delete(name)) continue;
      const known = laying.problems.length < MAX_SUGGESTIONS ? [...parts.keys()].map(String) : [];
      const message = `is not in an earlier file, so there is nothing to remove${didYouMean(nearest(String(name), known))}`;
      laying.problems.push({ layer: part.layer, at: part.at, message });
    } else {
      const earlier = mark === "override" ? undefined : parts.get(name);
      parts.set(
        name,
        isPayload ? part : layValue(laying, NAMED.includes(key) ? "" : String(name), earlier, part),
      );
    }
  }
  return mapOf(above, parts);
}

/** Lays each file over those before it. */
export function mergeLayers([first, ...overlays]: readonly Layer[]): Merged {
  const problems: Laying["problems"] = [];
  let merged: Traced = { value: first?.written, layer: 0, at: [] };
  for (const [index, { written, marks }] of overlays.entries()) {
    const { state_dir: stateDir, ...value } = written;
    const layer = index + 1;
    if (stateDir !== undefined)
      problems.push({ layer, at: ["state_dir"], message: "belongs in the first file; or use --state-dir" });
    merged = layMap({ marks, problems }, "", merged, { value, layer, at: [] });
  }
  const originOf = (at: Keys): Origin =>
    at.reduce<Traced>(
      (outer, step) =>
        outer.parts?.get(step) ?? { value: undefined, layer: outer.layer, at: [...outer.at, step] },
      merged,
    );
  return { written: merged.value as Written, problems, originOf };
}
