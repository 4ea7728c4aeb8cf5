import { delimiter } from "node:path";
import { childController, sleep } from "../../../lib/async/wait.ts";
import { type Environment, ownEnvironment } from "../../../lib/config/environment.ts";
import { readText } from "../../../lib/config/text.ts";
import type { ExecutionContext } from "../../../lib/config/types.ts";
import { attempt, messageOf } from "../../../lib/errors.ts";
import type { ConfigFiles } from "../../../lib/instance/state-folder.ts";
import { describeExit } from "../../../lib/os/exit.ts";
import type { ProcessHost } from "../../../lib/os/os.ts";
import type { CommandRunner } from "./commands.ts";

const TIME_LIMIT_SECONDS = 5;
/** A login script may hold a lock, as pyenv's does. One that is left behind stalls every later shell of the user's. */
const GRACE_MS = 2000;
/** Sets the variables apart from whatever the login scripts print. */
const MARKER = "heartwood-environment-follows";
const SHELL_STATE = /^(_|PWD|OLDPWD|SHLVL|HEARTWOOD_.*)$/;

type Bases = Readonly<Record<ExecutionContext["loginEnv"], Environment>>;

/** Our own PATH stays first, so that an activated virtual environment keeps its place. */
function basesOf(own: Environment, login: Environment): Bases {
  const folders = [own.PATH, login.PATH].flatMap((path) => (path ? path.split(delimiter) : []));
  const path = folders.length > 0 && { PATH: [...new Set(folders)].join(delimiter) };
  return { none: own, path: { ...own, ...path }, all: { ...own, ...login, ...path } };
}

function variablesIn(latin1: string): Environment {
  const entries = Buffer.from(latin1, "latin1")
    .toString()
    .split("\0")
    .flatMap((entry) => {
      const [, name, value] = /^([^=]+)=([\s\S]*)$/.exec(entry) ?? [];
      return name === undefined || SHELL_STATE.test(name) ? [] : [[name, value ?? ""]];
    });
  return Object.fromEntries(entries);
}

/** It counts second by second, so that a pause of this process uses up one second at most. */
async function abortAtTimeLimit(limit: AbortController): Promise<void> {
  for (let second = 0; second < TIME_LIMIT_SECONDS; second++) await sleep(1000, limit.signal);
  limit.abort();
}

/** Whether the files leave `login_env` at its default. That can be told without parsing them. */
export function usesLoginShell({ configFile, overlays = [] }: ConfigFiles): boolean {
  return [configFile, ...overlays].every(
    (file) => attempt(() => readText(file))?.includes("login_env") === false,
  );
}

/** The login shell's environment, read once, so that a child finds the programs that its user's terminal does. */
export class LoginEnvironment {
  /** Whether the attempt to read it is over, even if that failed. */
  isRead = false;
  #bases = basesOf(ownEnvironment(), {});
  readonly #host: ProcessHost;
  readonly #commands: CommandRunner;
  readonly #abandoned = new AbortController();
  #reading: Promise<void> | undefined;
  #failure: string | undefined;
  #warn: ((text: string) => void) | undefined;

  constructor(host: ProcessHost, commands: CommandRunner) {
    this.#host = host;
    this.#commands = commands;
  }

  /** Calls back at once if it has already failed. */
  onFailure(warn: (text: string) => void): void {
    this.#warn = warn;
    if (this.#failure !== undefined) warn(this.#failure);
  }

  read(): Promise<void> {
    this.#reading ??= this.#read().then((value) => {
      this.#bases = basesOf(this.#bases.none, value);
      this.isRead = true;
    });
    return this.#reading;
  }

  /** Resolves once no login shell is running. The next supervisor would kill one outright. */
  async untilIdle(): Promise<void> {
    await this.#reading;
  }

  /** Asks a login shell that is still running to end, and resolves once it has. No child may start after this. */
  abandon(): Promise<void> {
    this.#abandoned.abort();
    return this.untilIdle();
  }

  /** Heartwood's own environment, with as much of the login shell's as is wanted and has been read. */
  baseFor(wanted: keyof Bases): Environment {
    return this.#bases[wanted];
  }

  async #read(): Promise<Environment> {
    const argv = this.#host.loginCommand(MARKER);
    if (!argv) return {};
    const limit = childController(this.#abandoned.signal);
    void abortAtTimeLimit(limit);
    try {
      const { exit, output } = await this.#commands.run(
        { argv, cwd: "/", env: this.#bases.none, graceMs: GRACE_MS },
        limit.signal,
      );
      if (this.#abandoned.signal.aborted) return {};
      if (!exit) throw new Error(`took more than ${TIME_LIMIT_SECONDS}s`);
      if (!output.includes(MARKER)) throw new Error(describeExit(exit));
      return variablesIn(output.slice(output.indexOf(MARKER) + MARKER.length));
    } catch (error) {
      this.#failure = `the login shell ${messageOf(error)}, so children run without its environment; \`login_env: none\` skips it`;
      this.#warn?.(this.#failure);
      return {};
    } finally {
      limit.abort();
    }
  }
}
