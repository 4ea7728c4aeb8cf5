import { existsSync } from "node:fs";
import { readEnvFile } from "../../lib/config/environment.ts";
import { NAME } from "../../lib/config/values.ts";
import { messageOf } from "../../lib/errors.ts";
import { listed } from "../../lib/wording.ts";
import { asTemplate, namesIn, pathFrom, type Variables } from "./references.ts";
import { Settings } from "./settings.ts";

/** A child or a job, by the keys of heartwood.yaml. Those with no value are not printed. */
export type Entry = Record<string, unknown>;

export type Env = Record<string, string>;

/** A `max_restarts` that is never reached, for a tool that never gives up. No tool gives up on a group. */
export const ENDLESS_RESTARTS = 1_000_000;
const MAX_NAMES_IN_NOTE = 8;

export function group(children: Record<string, Entry>): Entry {
  return { max_restarts: ENDLESS_RESTARTS, children };
}

export function seconds(amount: number | undefined): string | undefined {
  return amount === undefined ? undefined : `${amount}s`;
}

/** The sources fill in a whole map from what was there before, and Heartwood one variable after another. */
export function inExpansionOrder(env: Env): Env {
  const readsSibling = ([name, value]: [string, string]): boolean =>
    namesIn(value).some((other) => other !== name && Object.hasOwn(env, other));
  return Object.fromEntries(
    Object.entries(env).sort((a, b) => Number(readsSibling(b)) - Number(readsSibling(a))),
  );
}

/** The config that is being written, and what its user must be told. */
export class Draft {
  /** The source's folder. */
  readonly folder: string;
  /** What a reference can be filled in from. */
  readonly variables: Record<string, string | undefined>;
  readonly envFiles: string[] = [];
  readonly env: Env = {};
  readonly children: Record<string, Entry> = {};
  readonly jobs: Record<string, Entry> = {};
  /** Whom each note is about. */
  readonly #notes = new Map<string, Set<string>>();
  readonly #paths = new Set(["/system", "/pools", "/jobs"]);

  constructor(folder: string, variables: Variables) {
    this.folder = folder;
    this.variables = Object.assign(Object.create(null), variables);
  }

  note(text: string, about = ""): void {
    this.#notes.set(text, (this.#notes.get(text) ?? new Set<string>()).add(about));
  }

  /** One line for each, however many entries it is about. */
  notes(): string[] {
    return [...this.#notes].map(([text, subjects]) => {
      const names = [...subjects].filter(Boolean);
      return names.length === 0 ? text : `${listed(names, MAX_NAMES_IN_NOTE)}: ${text}`;
    });
  }

  settings(about: string, values: object, keyOf?: (written: string) => string): Settings {
    return new Settings(values, (text) => this.note(text, about), this.variables, keyOf);
  }

  /** The nearest name that is allowed and not yet taken under `parent`. */
  name(wanted: string, parent = ""): string {
    const letters = wanted.normalize("NFKD").replace(/\p{M}/gu, "");
    const plain = letters.replace(/[^\w-]+/g, "-").replace(/^[-_]+|-$/g, "");
    const base = NAME.test(wanted)
      ? wanted
      : (/^[A-Za-z]/.test(plain) ? plain : `app${plain && "-"}${plain}`).slice(0, 58);
    let name = base;
    for (let count = 2; this.#paths.has(`${parent}/${name}`.toLowerCase()); count++)
      name = `${base.slice(0, 58)}-${count}`;
    this.#paths.add(`${parent}/${name}`.toLowerCase());
    if (name !== wanted) {
      const why =
        base === wanted ? "that name is taken" : "a name is a letter, then up to 63 letters, digits, _ or -";
      this.note(`is named ${name}, since ${why}`, wanted);
    }
    return name;
  }

  /** An absolute path, so that the config can be saved anywhere. */
  path(path: string, from = this.folder): string {
    return pathFrom(from, path, this.variables);
  }

  /** Gives every child a file of variables, if it exists, and returns them. */
  shareEnvFile(file: string): Env {
    if (!existsSync(file)) return {};
    try {
      const values = readEnvFile(this.folder, asTemplate(file), this.variables);
      const asWritten = readEnvFile(this.folder, asTemplate(file), {}, (_name, _inFile, written) => written);
      for (const name of Object.keys(values).filter((name) => values[name] !== asWritten[name]))
        this.note(
          `names another variable in ${file}, which is expanded. If it must stay as written, put it in single quotes`,
          name,
        );
      this.envFiles.push(file);
      Object.assign(this.variables, values);
      this.note(`${file} is every child's env_file. Its values win over the shell's`);
      return values;
    } catch (error) {
      this.note(`${messageOf(error)}. It is left out; mend it, and name it as the env_file`);
      return {};
    }
  }

  /** Notes the keys that say where output goes. None becomes `logs.file`, which Heartwood would rotate and delete in time. */
  noteLogKeys(settings: Settings, given: readonly [key: string, path?: string][]): void {
    for (const [key, path] of given) {
      if (path === undefined) continue;
      if (/^\/(dev\/(std(out|err)|fd\/|tty|console)|proc\/)/.test(path))
        settings.note(`${key} is left out: \`heartwood up\` in the foreground shows every child's output`);
      else if (path === "/dev/null")
        settings.note(`${key} is left out: the output is kept, in a log that is rotated`);
      else
        settings.note(
          `${key} is left out, and that file is left alone. \`heartwood logs\` has the new output; to put it elsewhere, set logs.file to a file that Heartwood may rotate`,
        );
    }
  }

  user(settings: Settings, ...keys: string[]): string | undefined {
    const user = settings.text(...keys);
    if (user !== undefined)
      settings.note(
        "user needs Heartwood to run as root, and also sets HOME, USER and LOGNAME. Where a setting named one of those, its present value is written",
      );
    return user;
  }
}
