// Keeps tokens.json. Whatever goes wrong with that file, no token that was revoked comes back.
import { join } from "node:path";
import {
  readChecked,
  TOKEN_FILE,
  type TokenState,
  tokenFileVersion,
  writeChecked,
} from "../../../lib/access/token-file.ts";
import { secretName } from "../../../lib/access/tokens.ts";
import { attempt, messageOf } from "../../../lib/errors.ts";
import type { StateFolder } from "../../../lib/instance/state-folder.ts";
import { recordLoss } from "../../../lib/storage/losses.ts";
import { Stamp } from "../../../lib/storage/stamp.ts";
import { cannotStore } from "../state/store.ts";

const REMAKE = "Tokens with names no longer work: `heartwood token --name NAME` makes others";

export class TokenStore {
  /** Called once the files `secret` and `token` hold a new secret. */
  onSecretWritten: () => void = () => {};
  /** Whether the folder had a secret that has been replaced, as when a service is started with its old settings. */
  readonly hadRetiredSecret: boolean;
  /** Why the state in memory is not all on the disk. */
  unsaved: string | undefined;
  readonly #folder: StateFolder;
  readonly #stamp: Stamp;
  #state: TokenState;
  /** The file's version when it last held the state. Undefined while there is nothing to store. */
  #version: string | undefined;
  #writtenSecret: string;

  constructor(folder: StateFolder) {
    this.#folder = folder;
    this.#stamp = new Stamp(folder.path, "tokens");
    const secret = folder.secret();
    this.#writtenSecret = secret;
    const stamped = this.#stamp.read();
    const stored = readChecked<TokenState>(folder, TOKEN_FILE);
    const isExpected = stamped !== undefined || tokenFileVersion(folder) !== "";
    const isBehind = stored !== undefined && stored.revision < (stamped ?? 0);
    this.hadRetiredSecret = stored?.retired.includes(secretName(secret)) ?? false;

    // With any other secret, as after the file `secret` was deleted, nothing that was signed before is valid.
    const state =
      stored && (stored.secret === secret || this.hadRetiredSecret)
        ? stored
        : { secret, seed: secret, retired: stored?.retired ?? [], tokens: [], keptRuns: [], keptJobs: [] };
    const revision = Math.max(stored?.revision ?? 0, stamped ?? 0, Date.now());
    this.#state = { ...state, revision, tokens: isBehind ? [] : state.tokens };
    if (!isExpected) return;
    if (!stored || isBehind) {
      const what = stored
        ? `lacked the latest changes. ${REMAKE}`
        : `was missing or damaged. ${REMAKE}. If the secret was ever replaced, \`heartwood jobs\` shows new ping URLs`;
      attempt(() => recordLoss(join(folder.path, TOKEN_FILE), what));
    }
    this.#version = state === stored && !isBehind ? tokenFileVersion(folder) : "unwritten";
    this.repair();
  }

  /** Whether there is anything to store. */
  get isInUse(): boolean {
    return this.#version !== undefined;
  }

  get state(): TokenState {
    return this.#state;
  }

  /** The revision of the next change, which is also the id of a token that it adds. The clock keeps ids from recurring. */
  nextRevision(): number {
    return Math.max(this.#state.revision + 1, Date.now());
  }

  /** Stores the state and syncs it to the disk, or else throws and changes nothing. */
  commit(state: TokenState): void {
    try {
      this.#write(state);
    } catch (error) {
      throw cannotStore(`nothing was changed, because ${TOKEN_FILE} cannot be written: ${messageOf(error)}`);
    }
    this.#state = state;
    this.repair();
  }

  /** Takes effect even if it cannot be stored. The stamp, which needs no new space, then tells that the file is behind. */
  force(state: TokenState): void {
    this.#state = state;
    this.#version = "unwritten";
    this.repair();
    if (this.unsaved !== undefined) this.#stamp.write(state.revision);
  }

  /** Writes what is not on the disk, or has been removed from it or damaged. */
  repair(): void {
    if (!this.isInUse) return;
    const { secret } = this.#state;
    try {
      if (tokenFileVersion(this.#folder) !== this.#version) this.#write(this.#state);
      if (secret !== this.#writtenSecret) {
        this.#folder.ensureSecret(secret);
        this.#writtenSecret = secret;
        this.onSecretWritten();
      }
      this.unsaved = undefined;
    } catch (error) {
      this.unsaved = `the state folder cannot be written: ${messageOf(error)}`;
    }
  }

  #write(state: TokenState): void {
    writeChecked(this.#folder, TOKEN_FILE, state);
    this.#version = tokenFileVersion(this.#folder);
    this.#stamp.create(state.revision);
  }
}
