import { existsSync } from "node:fs";
import type { DescService } from "@bufbuild/protobuf";
import { type Credentials, InstanceClient, type Target, targetAt, targetIn } from "../lib/client/instance.ts";
import { Retry } from "../lib/client/retry.ts";
import { routeTo, type ServiceName } from "../lib/instance/endpoints.ts";
import type { StateFolder } from "../lib/instance/state-folder.ts";
import { type Client, Peer } from "../lib/rpc/client.ts";
import { isNoAnswer, NO_ANSWER, RpcError, Status } from "../lib/rpc/errors.ts";
import { HEALTH_SERVICE } from "../lib/rpc/health.ts";
import { asUsage, CommandError, EXIT } from "./exit.ts";
import { type Found, findInstance, isLocked } from "./instance/find.ts";
import { withFirstFile } from "./instance/overlay.ts";
import { findConfigFile, isSameFile, type LocateOptions, namedStateDir, noConfigText } from "./locate.ts";

/** How long a command waits for a service that is being restarted. */
export const RESTART_WAIT_MS = 10_000;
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
export interface LocalInstance extends Found {
  isRunning(): Promise<boolean>;
}

export async function localInstance(given: LocateOptions): Promise<LocalInstance> {
  const options = await withFirstFile(given);
  const { folder, entry } = await findInstance(options);
  // Two configs in one folder share its .heartwood, and a command for one must not reach the other.
  const foundByFile = options.file !== undefined && !namedStateDir(options);
  const running = foundByFile ? folder.readInstance()?.configFile : undefined;
  if (running !== undefined && existsSync(running) && !isSameFile(findConfigFile(options), running)) {
    throw new CommandError(
      `${options.file?.[0]} is not running: ${folder.path} belongs to ${running}`,
      EXIT.notRunning,
    );
  }
  return { folder, entry, isRunning: () => isLocked(folder) };
}

/** A command's client for one running instance. */
export class Connection extends InstanceClient {
  /** Undefined when the instance was reached by its address. */
  readonly local: LocalInstance | undefined;

  constructor(target: Target, local?: LocalInstance) {
    super(target);
    this.local = local;
  }

  /** Returns once the service answers, which for one that is being restarted takes a moment. */
  async client<Service extends DescService>(name: ServiceName, service: Service): Promise<Client<Service>> {
    await this.read(name, HEALTH_SERVICE, (health) => health.check({}, { token: "" }));
    return this.peer(name).client(service);
  }

  /** Makes calls that change nothing, again and again until the service answers. */
  async read<Service extends DescService, T>(
    name: ServiceName,
    service: Service,
    calls: (client: Client<Service>) => Promise<T>,
  ): Promise<T> {
    const peer = this.peer(name);
    const isRetryable = async (error: unknown): Promise<boolean> => {
      if (!isNoAnswer(error)) return false;
      if (error.reason === NO_ANSWER.handshakeFailed) throw new CommandError(error.message);
      if (!this.local) throw new CommandError(`${error.message}\n${CHECK_ADDRESS}`, EXIT.notRunning);
      await this.requireRunning();
      return true;
    };
    try {
      return await new Retry({ timeoutMs: RESTART_WAIT_MS, isRetryable }).run(() =>
        calls(peer.client(service)),
      );
    } catch (error) {
      // The last error may say only that the breaker is open.
      throw isNoAnswer(error)
        ? new RpcError(error.code, error.reason, peer.reachability.problem ?? error.message)
        : error;
    }
  }

  /** Throws if the instance is on this machine and has ended. */
  async requireRunning(): Promise<void> {
    if (this.local && !(await this.local.isRunning())) throw notRunning(this.local.folder);
  }
}

export function notRunning(folder: StateFolder): CommandError {
  return new CommandError(
    `Heartwood is not running in ${folder.path}; \`heartwood up\` starts it`,
    EXIT.notRunning,
  );
}

function parseAddress(address: string, given: Credentials): Target {
  const target = asUsage(() => targetAt(address, given));
  if (target) return target;
  throw new CommandError(`--address must be HOST:PORT, such as 127.0.0.1:7700, not "${address}"`, EXIT.usage);
}

/** Takes the base port, which is the gateway's HTTP port, or the supervisor's gRPC port just above it. */
async function connectAt(address: string, given: Credentials): Promise<Connection> {
  const { endpoints, token } = parseAddress(address, given);
  const peer = new Peer(routeTo(endpoints, "supervisor"));
  try {
    await peer.client(HEALTH_SERVICE).check({ service: "heartwood.supervisor.v1.SupervisorService" });
  } catch (error) {
    if (error instanceof RpcError && error.code === Status.NOT_FOUND)
      return new Connection({ endpoints: { ...endpoints, basePort: endpoints.basePort - 1 }, token });
  } finally {
    peer.close();
  }
  return new Connection({ endpoints, token });
}

export async function connect(options: ConnectOptions): Promise<Connection> {
  const given = {
    token: options.token,
    tls: { ca: options.tlsCa, cert: options.tlsCert, key: options.tlsKey },
  };
  if (options.address !== undefined) return connectAt(options.address, given);
  const local = await localInstance(options);
  const target = targetIn(local.folder, given);
  if (target && (await local.isRunning())) return new Connection(target, local);
  // A child that calls the command from some other folder reaches its own instance, as itself.
  const { HEARTWOOD_ADDRESS } = process.env;
  if (HEARTWOOD_ADDRESS && !target && !options.stateDir && !options.file && !options.own)
    return connectAt(HEARTWOOD_ADDRESS, given);
  if (target || namedStateDir(options) || existsSync(findConfigFile(options))) throw notRunning(local.folder);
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
