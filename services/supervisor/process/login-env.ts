import { delimiter } from "node:path";
import type { SteadyClock } from "../../../lib/clock.ts";
import { type Environment, ownEnvironment } from "../../../lib/config/environment.ts";
import type { Surroundings } from "../../../lib/config/types.ts";
import { messageOf } from "../../../lib/errors.ts";
import { describeExit } from "../../../lib/os/exit.ts";
import type { ProcessHost } from "../../../lib/os/os.ts";
import type { Errands } from "./errand.ts";

const TIME_LIMIT_MS = 5000;
/** Sets the variables apart from whatever the login scripts print. */
const MARKER = "heartwood-environment-follows";
const SHELL_STATE = /^(_|PWD|OLDPWD|SHLVL|HEARTWOOD_.*)$/;

type Bases = Readonly<Record<Surroundings["loginEnv"], Environment>>;

/** Our own PATH stays first, so that an activated virtual environment keeps its place. */
function basesOf(own: Environment, login: Environment): Bases {
  const folders = [own.PATH, login.PATH].flatMap((path) => (path ? path.split(delimiter) : []));
  const path = folders.length > 0 && { PATH: [...new Set(folders)].join(delimiter) };
  return { none: own, path: { ...own, ...path }, all: { ...own, ...login, ...path } };
}

/** The login shell's environment, read once, so that a child finds the programs that its user's terminal does. */
export class LoginEnvironment {
  /** Also once that has failed. */
  isRead = false;
  #bases = basesOf(ownEnvironment(), {});
  readonly #read: () => Promise<Environment>;
  #reading: Promise<void> | undefined;

  constructor(host: ProcessHost, errands: Errands, clock: SteadyClock, warn: (text: string) => void) {
    this.#read = async () => {
      const argv = host.loginCommand(MARKER);
      if (!argv) return {};
      const limit = clock.abortAfter(TIME_LIMIT_MS);
      try {
        const { exit, output } = await errands.run({ argv, cwd: "/", env: this.#bases.none }, limit.signal);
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

  /** Heartwood's own environment, with as much of the login shell's as is wanted and has been read. */
  baseFor(wanted: keyof Bases): Environment {
    return this.#bases[wanted];
  }
}
