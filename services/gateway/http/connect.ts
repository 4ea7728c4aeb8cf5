// What the gateway uses of Connect. The build bundles this file apart, and the gateway loads it for its first call.
export { ConnectError } from "@connectrpc/connect";
export { connectNodeAdapter } from "@connectrpc/connect-node";
