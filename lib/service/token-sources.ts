// Where a service finds the secret and the rules for tokens, when it has no word from the supervisor.
import { readFileSync, rmSync } from "node:fs";
import { join } from "node:path";
import type { TokenRules } from "../access/authority.ts";
import {
  readChecked,
  rulesOf,
  TOKEN_FILE,
  type TokenState,
  tokenFileVersion,
  writeChecked,
} from "../access/token-file.ts";
import { secretName } from "../access/tokens.ts";
import { attempt } from "../errors.ts";
import type { Service } from "./service.ts";

export interface TokenSource {
  /** The secret that is on the disk now. */
  readSecret(): string | undefined;
  /** Keeps what the supervisor has said, for the service's next start. Without rules, it refused our secret. */
  remember(rules?: TokenRules): void;
}

/** For a service that the supervisor started. The supervisor's own file is never behind what it has been told. */
export function shareTokenFile({ authority, folder }: Service): TokenSource {
  let version = tokenFileVersion(folder);
  const first = readChecked<TokenState>(folder, TOKEN_FILE);
  if (first?.secret === authority.secret) authority.update(first.secret, rulesOf(first));
  authority.catchUp = () => {
    const before = version;
    version = tokenFileVersion(folder);
    const state = version === before ? undefined : attempt(() => readChecked<TokenState>(folder, TOKEN_FILE));
    if (state && state.revision > authority.revision) authority.update(state.secret, rulesOf(state));
  };
  return { readSecret: () => attempt(() => folder.soundSecret()), remember: () => {} };
}

interface Copy {
  readonly secretName: string;
  readonly rules: TokenRules | undefined;
  /** Whether the supervisor has refused that secret. */
  readonly isOutdated: boolean;
}

/** For a service that runs apart. It keeps a copy of the rules in its own state folder. */
export function keepTokenCopy({ authority, folder, log, name }: Service, secretFile?: string): TokenSource {
  const file = `${name}.${TOKEN_FILE}`;
  const stored = readChecked<Copy>(folder, file);
  let copy = stored?.secretName === secretName(authority.secret) ? stored : undefined;
  if (copy?.rules) authority.update(authority.secret, copy.rules);
  if (copy?.isOutdated) authority.outdate();
  return {
    readSecret: () => (secretFile && attempt(() => readFileSync(secretFile, "utf8").trim())) || undefined,
    remember(rules) {
      if (!rules && copy?.isOutdated) return;
      copy = { secretName: secretName(authority.secret), rules: rules ?? copy?.rules, isOutdated: !rules };
      try {
        writeChecked(folder, file, copy);
      } catch (error) {
        // With no copy, the next start refuses named tokens until it hears. An old copy could accept a revoked one.
        attempt(() => rmSync(join(folder.path, file), { force: true }));
        log.warn({ err: error }, `${file} cannot be written`);
      }
    },
  };
}
