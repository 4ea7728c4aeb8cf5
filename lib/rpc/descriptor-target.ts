// Lets a gRPC server take a socket that is already listening. grpc-js asks a resolver for the addresses of its
// target, and gives each to Node.js's `listen`, which takes a descriptor in place of a port or a path.
import { experimental } from "@grpc/grpc-js";

const SCHEME = "descriptor";

class DescriptorResolver implements experimental.Resolver {
  readonly updateResolution: () => void;

  constructor({ path }: experimental.GrpcUri, listener: experimental.ResolverListener) {
    const address = { path: "", fd: Number(path) };
    this.updateResolution = () => listener({ ok: true, value: [{ addresses: [address] }] }, {}, null, "");
  }

  destroy(): void {}

  static getDefaultAuthority(): string {
    return SCHEME;
  }
}

/** The target for a server that is to accept on this descriptor. */
export function descriptorTarget(fd: number): string {
  experimental.registerResolver(SCHEME, DescriptorResolver);
  return `${SCHEME}:${fd}`;
}
