// Where `why`, `logs`, `events` and `incidents` get their answers: from the instance, or else from its state folder.
import { Connection, type ConnectOptions, connect, localInstance } from "./connection.ts";
import { EXIT, exitCodeOf } from "./exit.ts";
import type { StoredInstance } from "./instance/stored.ts";
import { inert } from "./output/terminal.ts";

export type Source = Connection | StoredInstance;

/** Any token but the folder's own has the stored logs masked, as `masked` does. */
export async function openSource(options: ConnectOptions, { masked = false } = {}): Promise<Source> {
  try {
    return await connect(options);
  } catch (error) {
    if (options.address !== undefined || exitCodeOf(error) !== EXIT.notRunning) throw error;
    const { folder, isRunning } = await localInstance(options);
    if (await isRunning()) return connect(options);
    const isAdmin = !masked && (options.token === undefined || options.token === folder.adminToken());
    const { StoredInstance } = await import("./instance/stored.ts");
    const stored = await StoredInstance.open(folder, isAdmin ? "admin" : "read");
    if (!stored) throw error;
    return stored;
  }
}

/** As `withConnection`. If nothing runs, it says so on stderr. */
export async function withSource<T>(
  options: ConnectOptions,
  use: (source: Source) => Promise<T>,
): Promise<T> {
  const source = await openSource(options);
  if (!(source instanceof Connection)) console.error(inert(source.notice));
  try {
    return await use(source);
  } finally {
    if (source instanceof Connection) source.close();
  }
}
