import { RpcError, Status } from "../../lib/rpc/errors.ts";
import { Connection, type ConnectOptions } from "../connection.ts";
import { openSource, type Source } from "../source.ts";
import { supervisorOf } from "../supervisor.ts";

/**
 * Gives the tools that read a read-only token, so that the services themselves mask their logs and refuse them any
 * change. It finds the instance anew for each call, since that may have gone down or come up meanwhile.
 */
export class ReadAccess {
  readonly #options: ConnectOptions;
  #token: string | undefined;

  constructor(options: ConnectOptions) {
    this.#options = options;
  }

  async use<T>(read: (source: Source) => Promise<T>): Promise<T> {
    const hadToken = this.#token !== undefined;
    try {
      return await this.#attempt(read);
    } catch (error) {
      if (!(error instanceof RpcError) || error.code !== Status.UNAUTHENTICATED) throw error;
      // The instance may have a new secret.
      this.#token = undefined;
      if (hadToken) return this.#attempt(read);
      throw error;
    }
  }

  async #attempt<T>(read: (source: Source) => Promise<T>): Promise<T> {
    const source = await openSource(this.#options, { masked: true });
    if (!(source instanceof Connection)) return read(source);
    let reader: Connection | undefined;
    try {
      const token = this.#token ?? (await readOnlyToken(source));
      this.#token = token;
      reader =
        token === undefined ? source : new Connection({ endpoints: source.endpoints, token }, source.local);
      return await read(reader);
    } finally {
      source.close();
      if (reader !== source) reader?.close();
    }
  }
}

/** Undefined if the connection's own token is not an admin's, and so is narrow enough already. */
async function readOnlyToken(connection: Connection): Promise<string | undefined> {
  try {
    return (await (await supervisorOf(connection)).createToken({ readOnly: true })).token;
  } catch (error) {
    if (error instanceof RpcError && error.reason === "WRONG_SCOPE") return undefined;
    throw error;
  }
}
