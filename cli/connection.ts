import { existsSync } from "node:fs";
import type { DescService } from "@bufbuild/protobuf";
import { type TlsFiles, tlsIn, tlsVariables } from "../lib/access/tls.ts";
import { sleep } from "../lib/async/wait.ts";
import { messageOf } from "../lib/errors.ts";
import { type Endpoints, routeTo, type ServiceName } from "../lib/instance/endpoints.ts";
import { endpointsAt } from "../lib/instance/remote.ts";
import { StateFolder } from "../lib/instance/state-folder.ts";
import { loadOperatingSystem } from "../lib/os/load.ts";
import { isSeenLocked } from "../lib/os/lock-signature.ts";
import type { OperatingSystem } from "../lib/os/os.ts";
import { type Client, Peer } from "../lib/rpc/client.ts";
import { isNoAnswer, NO_ANSWER, RpcError, Status } from "../lib/rpc/errors.ts";
import { HEALTH_SERVICE } from "../lib/rpc/health.ts";
import { CommandError, EXIT } from "./exit.ts";
import { findConfigFile, findStateDir, isSameFile, type LocateOptions, noConfigText } from "./locate.ts";

/** How long a command waits for a service that is being restarted. */
export const PATIENCE_MS = 10_000;
const RETRY_MS = 100;
const CHECK_ADDRESS =
  "Check that Heartwood is up at that address, and that its api.bind is one that you can reach.";

export interface ConnectOptions extends LocateOptions {
  readonly address?: string;
  readonly token?: string;
  readonly tlsCa?: string;
  readonly tlsCert?: string;
  readonly tlsKey?: string;
}

/** A state folder on this machine, and whether an instance holds it. */
export interface LocalInstance {
  readonly folder: StateFolder;
  isRunning(): Promise<boolean>;
}

export async function localInstance(options: LocateOptions): Promise<LocalInstance> {
  const folder = new StateFolder(await findStateDir(options));
  // Two configs in one folder share its .heartwood, and a command for one must not reach the other.
  const foundByFile = options.file !== undefined && !options.stateDir && !process.env.HEARTWOOD_STATE_DIR;
  const running = foundByFile ? folder.readInstance()?.configFile : undefined;
  if (running !== undefined && !isSameFile(findConfigFile(options), running)) {
    throw new CommandError(
      `${options.file} is not running: ${folder.path} belongs to ${running}`,
      EXIT.notRunning,
    );
  }
  let os: OperatingSystem | undefined;
  const isRunning = async (): Promise<boolean> => {
    if (isSeenLocked(folder.lockFile)) return true;
    os ??= await loadOperatingSystem();
    return os.isLocked(folder.lockFile);
  };
  return { folder, isRunning };
}

/** A command's way to the services of one running instance. */
export class Connection {
  readonly endpoints: Endpoints;
  /** Undefined when the instance was reached by its address. */
  readonly local: LocalInstance | undefined;
  readonly #token: string | undefined;
  readonly #peers = new Map<ServiceName, Peer>();

  constructor(endpoints: Endpoints, token: string | undefined, local?: LocalInstance) {
    this.endpoints = endpoints;
    this.local = local;
    this.#token = token;
  }

  /** Returns once the service answers, which for one that is being restarted takes a moment. */
  async client<Service extends DescService>(name: ServiceName, service: Service): Promise<Client<Service>> {
    await this.read(name, HEALTH_SERVICE, (health) => health.check({}, { token: "" }));
    return this.#peer(name).client(service);
  }

  /** Makes calls that change nothing, again and again until the service answers. */
  async read<Service extends DescService, T>(
    name: ServiceName,
    service: Service,
    calls: (client: Client<Service>) => Promise<T>,
  ): Promise<T> {
    const peer = this.#peer(name);
    const giveUpAtMs = performance.now() + PATIENCE_MS;
    for (;;) {
      try {
        return await calls(peer.client(service));
      } catch (error) {
        if (!isNoAnswer(error)) throw error;
        if (error.reason === NO_ANSWER.handshakeFailed) throw new CommandError(error.message);
        if (!this.local) throw new CommandError(`${error.message}\n${CHECK_ADDRESS}`, EXIT.notRunning);
        if (!(await this.local.isRunning())) throw notRunning(this.local.folder);
        if (performance.now() > giveUpAtMs)
          throw new RpcError(error.code, error.reason, peer.standing.problem ?? error.message);
        await sleep(RETRY_MS);
      }
    }
  }

  close(): void {
    for (const peer of this.#peers.values()) peer.close();
  }

  #peer(name: ServiceName): Peer {
    const peer = this.#peers.get(name) ?? new Peer({ ...routeTo(this.endpoints, name), token: this.#token });
    this.#peers.set(name, peer);
    return peer;
  }
}

export function notRunning(folder: StateFolder): CommandError {
  return new CommandError(
    `Heartwood is not running in ${folder.path}; \`heartwood up\` starts it`,
    EXIT.notRunning,
  );
}

function parseAddress(address: string, given: TlsFiles): Endpoints {
  try {
    const endpoints = endpointsAt(address, process.env, given);
    if (endpoints) return endpoints;
  } catch (error) {
    throw new CommandError(messageOf(error), EXIT.usage);
  }
  throw new CommandError(`--address must be HOST:PORT, such as 127.0.0.1:7700, not "${address}"`, EXIT.usage);
}

/** Takes the base port, which is the gateway's HTTP port, or the supervisor's gRPC port just above it. */
async function findEndpoints(address: string, given: TlsFiles): Promise<Endpoints> {
  const endpoints = parseAddress(address, given);
  const peer = new Peer(routeTo(endpoints, "supervisor"));
  try {
    await peer.client(HEALTH_SERVICE).check({ service: "heartwood.supervisor.v1.SupervisorService" });
  } catch (error) {
    if (error instanceof RpcError && error.code === Status.NOT_FOUND)
      return { ...endpoints, basePort: endpoints.basePort - 1 };
  } finally {
    peer.close();
  }
  return endpoints;
}

export async function connect(options: ConnectOptions): Promise<Connection> {
  const given = { ca: options.tlsCa, cert: options.tlsCert, key: options.tlsKey };
  const remote = async (address: string): Promise<Connection> =>
    new Connection(await findEndpoints(address, given), options.token ?? process.env.HEARTWOOD_TOKEN);
  if (options.address !== undefined) return remote(options.address);
  const local = await localInstance(options);
  const record = local.folder.readInstance();
  if (record && (await local.isRunning())) {
    const tls = tlsIn(tlsVariables(record.tls), given);
    return new Connection({ ...record, tls }, options.token ?? local.folder.adminToken(), local);
  }
  // A child that calls the command from some other folder reaches its own instance, as itself.
  const { HEARTWOOD_ADDRESS } = process.env;
  if (HEARTWOOD_ADDRESS && !record && !options.stateDir && !options.file) return remote(HEARTWOOD_ADDRESS);
  const isNamed = options.stateDir || process.env.HEARTWOOD_STATE_DIR;
  if (record || isNamed || existsSync(findConfigFile(options))) throw notRunning(local.folder);
  throw new CommandError(
    `Heartwood is not running here: ${noConfigText(findConfigFile(options))}`,
    EXIT.notRunning,
  );
}

export async function withConnection<T>(
  options: ConnectOptions,
  use: (connection: Connection) => Promise<T>,
): Promise<T> {
  const connection = await connect(options);
  try {
    return await use(connection);
  } finally {
    connection.close();
  }
}
