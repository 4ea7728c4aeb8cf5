import { delimiter } from "node:path";
import { childController } from "../../../lib/async/wait.ts";
import type { SteadyClock } from "../../../lib/clock.ts";
import { type Environment, ownEnvironment } from "../../../lib/config/environment.ts";
import type { ExecutionContext } from "../../../lib/config/types.ts";
import { messageOf } from "../../../lib/errors.ts";
import { describeExit } from "../../../lib/os/exit.ts";
import type { ProcessHost } from "../../../lib/os/os.ts";
import type { CommandRunner } from "./commands.ts";

const TIME_LIMIT_MS = 5000;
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

/** The login shell's environment, read once, so that a child finds the programs that its user's terminal does. */
export class LoginEnvironment {
  /** Whether the attempt to read it is over, even if that failed. */
  isRead = false;
  #bases = basesOf(ownEnvironment(), {});
  readonly #read: () => Promise<Environment>;
  readonly #abandoned = new AbortController();
  #reading: Promise<void> | undefined;

  constructor(host: ProcessHost, commands: CommandRunner, clock: SteadyClock, warn: (text: string) => void) {
    this.#read = async () => {
      const argv = host.loginCommand(MARKER);
      if (!argv) return {};
      const limit = clock.abortAfter(TIME_LIMIT_MS, childController(this.#abandoned.signal));
      try {
        const { exit, output } = await commands.run(
          { argv, cwd: "/", env: this.#bases.none, graceMs: GRACE_MS },
          limit.signal,
        );
        if (this.#abandoned.signal.aborted) return {};
        if (!exit) throw new Error(`took more than ${TIME_LIMIT_MS / 1000}s`);
        if (!output.includes(MARKER)) throw new Error(describeExit(exit));
        const listing = Buffer.from(
          output.slice(output.indexOf(MARKER) + MARKER.length),
          "latin1",
        ).toString();
        const entries = listing.split("\0").flatMap((entry) => {
          const [, name, value] = /^([^=]+)=([\s\S]*)$/.exec(entry) ?? [];
          return name === undefined || SHELL_STATE.test(name) ? [] : [[name, value ?? ""]];
        });
        return Object.fromEntries(entries);
      } catch (error) {
        warn(
          `the login shell ${messageOf(error)}, so children run without its environment; \`login_env: none\` skips it`,
        );
        return {};
      } finally {
        limit.abort();
      }
    };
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
}
