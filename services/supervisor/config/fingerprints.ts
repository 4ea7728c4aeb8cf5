// A secret that has left the config may still be in a log, or in the output of a child that was started with it. No
// secret is stored, so a later supervisor knows it only by a salted hash, and looks for the text that has that hash.
import { createHash, randomBytes } from "node:crypto";
import { SHORTEST_SECRET } from "../../../lib/mask.ts";
import { type Store, StoredMap, StoredValue } from "../state/store.ts";

const MAX_FINGERPRINTS = 2000;
const PREFIX_BITS = 0xffff;
const BASE = 31;

interface Fingerprint {
  /** The variable that had the value. */
  readonly name: string;
  readonly length: number;
  /** A short hash of the first characters, so that few places in a text need the full one. */
  readonly prefix: number;
}

/** Calls `visit` with the prefix hash at each place in the text. */
function scan(text: string, visit: (prefix: number, at: number) => void): void {
  const leaving = (BASE ** SHORTEST_SECRET % (PREFIX_BITS + 1)) | 0;
  for (let end = 0, hash = 0; end < text.length; end++) {
    const gone = end < SHORTEST_SECRET ? 0 : Math.imul(text.charCodeAt(end - SHORTEST_SECRET), leaving);
    hash = (hash * BASE + text.charCodeAt(end) - gone) & PREFIX_BITS;
    if (end >= SHORTEST_SECRET - 1) visit(hash, end - SHORTEST_SECRET + 1);
  }
}

export class Fingerprints {
  readonly #salt: string;
  /** By hash, oldest first. */
  readonly #all: StoredMap<Fingerprint>;
  /** By prefix and then by hash, those whose value this supervisor has yet to see. */
  readonly #unseen = new Map<number, Map<string, Fingerprint>>();

  constructor(store: Store) {
    const salt = new StoredValue(store, "fingerprint-salt", "");
    if (salt.value === "") salt.set(randomBytes(16).toString("hex"));
    this.#salt = salt.value;
    this.#all = new StoredMap(store, "fingerprint");
    for (const [hash, each] of this.#all.rows)
      this.#unseen.set(each.prefix, (this.#unseen.get(each.prefix) ?? new Map()).set(hash, each));
  }

  add(name: string, value: string): void {
    const hash = this.#hashOf(value);
    const known = this.#all.rows.get(hash);
    if (known) {
      const others = this.#unseen.get(known.prefix);
      if (others?.delete(hash) && others.size === 0) this.#unseen.delete(known.prefix);
      return;
    }
    scan(value.slice(0, SHORTEST_SECRET), (prefix) =>
      this.#all.set(hash, { name, length: value.length, prefix }),
    );
    const [oldest] = this.#all.rows.keys();
    if (oldest !== undefined && this.#all.rows.size > MAX_FINGERPRINTS) this.#all.set(oldest, undefined);
  }

  /** The earlier supervisors' secrets that are in the text, each with its variable's name. */
  findIn(text: string): [name: string, value: string][] {
    const found: [string, string][] = [];
    if (this.#unseen.size === 0) return found;
    scan(text, (prefix, at) => {
      for (const [hash, { name, length }] of this.#unseen.get(prefix) ?? []) {
        const value = text.slice(at, at + length);
        if (this.#hashOf(value) === hash) found.push([name, value]);
      }
    });
    return found;
  }

  #hashOf(value: string): string {
    return createHash("sha256").update(this.#salt).update(value).digest("base64url");
  }
}
