// The files that say which tokens are valid. They are no part of any database, so that the loss of one changes nothing.
import { statSync } from "node:fs";
import { join } from "node:path";
import { attempt } from "../errors.ts";
import type { StateFolder } from "../instance/state-folder.ts";
import type { TokenRules } from "./authority.ts";
import { type Operator, tokenDigest } from "./tokens.ts";

/** Only the supervisor writes it, and only once a token has a name or the secret has been replaced. */
export const TOKEN_FILE = "tokens.json";
const FORMAT = 1;

export type NamedToken = Operator & {
  readonly name: string;
  readonly id: number;
  readonly createdMs: number;
  /** The name of the token that made it. */
  readonly creator?: string;
  readonly revokedMs?: number;
};

export interface TokenState {
  /** It is here too, so that one write replaces it together with all that depends on it. */
  readonly secret: string;
  /** The first secret. What must not change with the secret is derived from this. */
  readonly seed: string;
  /** The names of earlier secrets, which are never used again. */
  readonly retired: readonly string[];
  readonly revision: number;
  readonly tokens: readonly NamedToken[];
  /** The runs that began under an earlier secret, each with the digests of its tokens. */
  readonly keptRuns: readonly (readonly [run: number, digests: readonly string[]])[];
  /** The jobs whose ping URLs are from an earlier secret, each with that URL's token. */
  readonly keptJobs: readonly (readonly [path: string, token: string])[];
}

export function rulesOf({ revision, tokens, keptRuns, keptJobs }: TokenState): TokenRules {
  return {
    revision,
    validIds: tokens.filter(({ revokedMs }) => revokedMs === undefined).map(({ id }) => id),
    keptDigests: [
      ...keptRuns.flatMap(([, digests]) => digests),
      ...keptJobs.map(([, token]) => tokenDigest(token)),
    ],
  };
}

export function writeChecked(folder: StateFolder, name: string, value: unknown): void {
  const checksum = tokenDigest(JSON.stringify(value));
  folder.write(name, `${JSON.stringify({ format: FORMAT, checksum, value })}\n`);
}

/** What `writeChecked` wrote. Undefined if it is missing or damaged. */
export function readChecked<T>(folder: StateFolder, name: string): T | undefined {
  const text = folder.read(name) ?? "";
  const stored = attempt(() => JSON.parse(text) as { format: number; checksum: string; value?: T } | null);
  if (!stored?.value) return undefined;
  if (stored.format > FORMAT)
    throw new Error(`${join(folder.path, name)} was written by a newer Heartwood; upgrade to open it`);
  return stored.checksum === tokenDigest(JSON.stringify(stored.value)) ? stored.value : undefined;
}

/** Changes whenever the supervisor's file does. Empty if there is none. */
export function tokenFileVersion(folder: StateFolder): string {
  const stats = attempt(() => statSync(join(folder.path, TOKEN_FILE), { throwIfNoEntry: false }));
  return stats ? `${stats.ino} ${stats.size} ${stats.mtimeMs}` : "";
}
