import { keepNewest } from "../../../lib/bounded.ts";
import type { Environment } from "../../../lib/config/environment.ts";
import { maskOf, mayBeSecret, secretLinesOf } from "../../../lib/mask.ts";
import type { Store } from "../state/store.ts";
import type { AppliedConfig } from "./applied-config.ts";
import { configuredEnvironments } from "./environments.ts";
import { Fingerprints } from "./fingerprints.ts";

/** An env file may be edited at any time, and the next run of a child reads it. */
const FRESH_MS = 1000;
const MAX_VALUES = 50_000;
/** Keeps the values that other services are told within one message. */
const MAX_SENT_CHARACTERS = 1024 ** 2;

/** Keeps the values of environment variables out of whatever quotes a child. It remembers those that were replaced. */
export class Secrets {
  readonly #applied: AppliedConfig;
  readonly #fingerprints: Fingerprints;
  /** Maps each secret value to its variable's name. The values are in order of last use, the most recent last. */
  readonly #names = new Map<string, string>();
  readonly #listeners: (() => void)[] = [];
  #mask: ((text: string) => string) | undefined;
  #values: Record<string, string> | undefined;
  #readAtMs = Number.NEGATIVE_INFINITY;
  #readConfig: AppliedConfig["config"] | undefined;

  constructor(applied: AppliedConfig, store: Store) {
    this.#fingerprints = new Fingerprints(store);
    this.#applied = applied;
  }

  readonly mask = (text: string): string => {
    if (performance.now() - this.#readAtMs > FRESH_MS) this.refresh();
    for (const [name, value] of this.#fingerprints.findIn(text)) this.learn({ [name]: value });
    this.#mask ??= maskOf(Object.fromEntries(this.#names));
    return this.#mask(text);
  };

  /** For the other services: each value with its variable's name. It is the same object until there is a new value. */
  get values(): Record<string, string> {
    if (this.#readConfig !== this.#applied.config) return this.refresh();
    let characters = 0;
    this.#values ??= Object.fromEntries(
      [...this.#names].reverse().filter(([value]) => {
        const fits = characters + value.length <= MAX_SENT_CHARACTERS;
        if (fits) characters += value.length;
        return fits;
      }),
    );
    return this.#values;
  }

  /** The listener is called when there is a new value. */
  onChange(listener: () => void): void {
    this.#listeners.push(listener);
  }

  /** Reads the config's env files afresh, and returns `values`. */
  refresh(): Record<string, string> {
    this.#readConfig = this.#applied.config;
    for (const environment of configuredEnvironments(this.#applied)) this.learn(environment);
    this.#readAtMs = performance.now();
    return this.values;
  }

  learn(environment: Environment): void {
    let hasNews = false;
    for (const [name, value] of Object.entries(environment)) {
      // A value that is also a child's path is not masked, or incidents could not name that child.
      if (!mayBeSecret(name, value) || this.#applied.child(value)) continue;
      const known = this.#names.get(value);
      if (known === undefined)
        for (const line of secretLinesOf(name, value)) this.#fingerprints.add(name, line);
      hasNews ||= known === undefined;
      this.#names.delete(value);
      this.#names.set(value, known ?? name);
    }
    if (!hasNews) return;
    keepNewest(this.#names, MAX_VALUES);
    this.#mask = undefined;
    this.#values = undefined;
    for (const listener of this.#listeners) listener();
  }
}
