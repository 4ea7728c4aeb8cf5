import { isIP } from "node:net";
import { checkServerIdentity, createSecureContext } from "node:tls";
import { isDeepStrictEqual } from "node:util";
import type { DescService } from "@bufbuild/protobuf";
import { ChannelCredentials, connectivityState as State } from "@grpc/grpc-js";
import { type CallOptions, type Channel, createChannel, createClient } from "nice-grpc";
import { readTls, type TlsContents, type TlsFiles } from "../access/tls.ts";
import { splitAddress } from "../instance/endpoints.ts";
import { definitionOf, MAX_MESSAGE_BYTES, targetOf } from "./definition.ts";

/** Where packets are dropped, TCP tries ever more rarely, and would connect a minute after the outage has ended. */
const REDIAL_MS = 6500;
/** How long `close` lets an attempt to connect go on. */
const CLOSE_GRACE_MS = 200;

const CHANNEL_OPTIONS = {
  // A channel that has failed does not try again by itself. The next call replaces it, and looks up its host again.
  "grpc.initial_reconnect_backoff_ms": 3_600_000,
  "grpc.max_reconnect_backoff_ms": 3_600_000,
  // nice-grpc's limit on an attempt to connect. It outlasts TCP's own, for the reason given in `#hangUp`.
  "grpc.min_reconnect_backoff_ms": 130_000,
  "grpc.max_receive_message_length": MAX_MESSAGE_BYTES,
  "grpc.use_local_subchannel_pool": 1,
  "grpc.enable_http_proxy": 0,
  "grpc.enable_channelz": 0,
  // With no retry policy, gRPC repeats only a call that the server is known not to have begun, as after a GOAWAY.
  "grpc.enable_retries": 1,
  "grpc.per_rpc_retry_buffer_size": MAX_MESSAGE_BYTES,
  "grpc.service_config_disable_resolution": 1,
};

const PING_OPTIONS = { "grpc.keepalive_time_ms": 5000, "grpc.keepalive_timeout_ms": 10_000 };

export type RawMethod<Result> = (request: unknown, options: CallOptions) => Result;
type RawClient = Record<string, RawMethod<never>>;

function openChannel(address: string, tls: TlsContents | undefined, pings: boolean): Channel {
  const options = { ...CHANNEL_OPTIONS, ...(pings && PING_OPTIONS) };
  if (!tls) return createChannel(targetOf(address), ChannelCredentials.createInsecure(), options);
  const host = splitAddress(address)?.host ?? address;
  // A partial chain lets the CA file hold an intermediate, or the server's own certificate.
  const context = createSecureContext({ ...tls, allowPartialTrustChain: true });
  const credentials = ChannelCredentials.createFromSecureContext(context, {
    rejectUnauthorized: true,
    checkServerIdentity: (_, certificate) => checkServerIdentity(host, certificate),
  });
  // grpc-js always sends a server name, and TLS forbids an IP address there.
  const name = { "grpc.ssl_target_name_override": isIP(host) ? "heartwood.invalid" : host };
  return createChannel(targetOf(address), credentials, { ...options, ...name });
}

/** Keeps one channel to an address, and replaces it when it has failed, hangs or has outdated TLS files. */
export class Dialer {
  readonly #address: string;
  readonly #files: TlsFiles | undefined;
  readonly #pings: boolean;
  /** Channels that were given up while they were connecting. */
  readonly #abandoned = new Set<Channel>();
  /** `clients` is by the service's name. */
  #current: { channel: Channel; tls: TlsContents | undefined; clients: Map<string, RawClient> } | undefined;
  #dialedAtMs = 0;

  constructor(address: string, files: TlsFiles | undefined, pings: boolean) {
    this.#pings = pings;
    this.#address = address;
    this.#files = files;
  }

  /** Ask again for each call. It throws a TlsError if it must connect and the files cannot be used. */
  client(service: DescService): RawClient {
    const state = this.#current?.channel.getConnectivityState(false);
    const isConnecting = state === State.CONNECTING && performance.now() - this.#dialedAtMs < REDIAL_MS;
    if (!this.#current || (state !== State.READY && !isConnecting)) {
      const tls = this.#files && readTls(this.#files, "client");
      if (state !== State.IDLE || !isDeepStrictEqual(tls, this.#current?.tls)) this.#hangUp();
      this.#current ??= { channel: openChannel(this.#address, tls, this.#pings), tls, clients: new Map() };
      this.#dialedAtMs = performance.now();
    }
    const { channel, clients } = this.#current;
    const client = clients.get(service.typeName) ?? (createClient(definitionOf(service), channel) as never);
    clients.set(service.typeName, client);
    return client;
  }

  close(): void {
    this.#hangUp();
    for (const channel of this.#abandoned) setTimeout(() => channel.close(), CLOSE_GRACE_MS).unref();
  }

  #hangUp(): void {
    const channel = this.#current?.channel;
    this.#current = undefined;
    if (channel?.getConnectivityState(false) !== State.CONNECTING) return void channel?.close();
    // grpc-js never closes a socket that connects after its channel was closed, so the attempt must end first.
    this.#abandoned.add(channel);
    channel.watchConnectivityState(State.CONNECTING, Number.POSITIVE_INFINITY, () => {
      this.#abandoned.delete(channel);
      setImmediate(() => channel.close());
    });
  }
}
