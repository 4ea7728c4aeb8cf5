// esbuild plugins that change how code is bundled, and not what it does. Most spare each process a few
// milliseconds as it starts. One that no longer finds its place in a package fails the build.
import { readFileSync } from "node:fs";
import { join, relative } from "node:path";
import { fromBinary, toJson } from "@bufbuild/protobuf";
import { protoCamelCase } from "@bufbuild/protobuf/reflect";
import { FileDescriptorProtoSchema } from "@bufbuild/protobuf/wkt";

const WKT = "node_modules/@bufbuild/protobuf/dist/esm/wkt";

/** Loaded by their package's index, and never used here. */
const UNUSED = [
  "node_modules/@grpc/grpc-js/build/src/load-balancer-outlier-detection.js",
  "node_modules/@grpc/grpc-js/build/src/load-balancer-round-robin.js",
  "node_modules/@grpc/grpc-js/build/src/load-balancer-weighted-round-robin.js",
  "node_modules/pino/lib/transport.js",
  "node_modules/prom-client/lib/cluster.js",
  "node_modules/prom-client/lib/defaultMetrics.js",
  "node_modules/prom-client/lib/pushgateway.js",
  "node_modules/prom-client/lib/summary.js",
];

/** Each requires one of Node.js's modules for what Heartwood rarely or never asks of it. */
const RARELY_NEEDED = {
  "node_modules/@grpc/grpc-js/build/src/compression-filter.js": "zlib",
  "node_modules/@grpc/grpc-js/build/src/resolver-dns.js": "dns",
  "node_modules/@grpc/grpc-js/build/src/server-interceptors.js": "zlib",
  "node_modules/commander/lib/command.js": "child_process",
};

function replaced(text, pattern, replacement) {
  if (text.search(pattern) === -1) throw new Error(`scripts/savings.js finds no ${pattern} in this file`);
  return text.replace(pattern, replacement);
}

/** The argument of `fileOf` for a descriptor that generated code holds in base64. */
export function plainFileOf(base64) {
  const proto = fromBinary(FileDescriptorProtoSchema, Buffer.from(base64, "base64"));
  const nameFields = ({ field, nestedType }) => {
    for (const each of field) each.jsonName ||= protoCamelCase(each.name);
    nestedType.forEach(nameFields);
  };
  proto.messageType.forEach(nameFields);
  return toJson(FileDescriptorProtoSchema, proto, { enumAsInteger: true });
}

function withDescriptorsDecoded(text, root) {
  const decoded = replaced(
    text,
    /\bfileDesc\("([^"]+)"/,
    (_, base64) => `fileOf(${JSON.stringify(plainFileOf(base64))}`,
  );
  return `import { fileOf } from ${JSON.stringify(join(root, "lib/rpc/descriptors.ts"))};\n${decoded}`;
}

/** By a file's path from the root, what becomes of its text. The first that fits is taken. */
const REWRITES = [
  [(file) => UNUSED.includes(file), () => "exports.setup = () => {};"],
  [
    (file) => file in RARELY_NEEDED,
    (text, _, file) =>
      replaced(
        text,
        new RegExp(`require\\(.(node:)?${RARELY_NEEDED[file]}.\\)`),
        "new Proxy({}, { get: (_, name) => $&[name] })",
      ),
  ],
  // Node.js takes 4 ms to compile the pattern of an IPv6 address.
  [
    (file) =>
      /^node_modules\/@grpc\/grpc-js\/.*\/(subchannel-address|load-balancer-pick-first)\.js$/.test(file),
    (text) => replaced(text, /\(0, net_1\.isIPv6\)/g, '((host) => host.includes(":") && net_1.isIPv6(host))'),
  ],
  // Reflection alone needs descriptor.proto. It gets a copy of the module, or the package's index would load it for all.
  [
    (file) => file === "lib/rpc/reflection-library.ts",
    (text, root) =>
      replaced(text, /"@bufbuild\/protobuf\/wkt"/, () =>
        JSON.stringify(`${join(root, WKT, "google/protobuf/descriptor_pb.js")}?copy`),
      ),
  ],
  [
    (file) => (file.startsWith("gen/") || file.startsWith(WKT)) && /(?<!\/descriptor)_pb\.[jt]s$/.test(file),
    withDescriptorsDecoded,
  ],
  // In Node.js 20, each object made by `{ ...first, more }` gets a hidden class of its own. That costs memory and
  // microseconds, and slows all the code that reads it. An empty spread in front takes V8's ordinary path.
  [
    (file) => file.endsWith(".ts") && !file.startsWith("node_modules/"),
    (text) => text.replace(/\{(?=\s+\.\.\.)/g, "{ ...[],"),
  ],
];

export const savings = (root) => ({
  name: "savings",
  setup({ onLoad }) {
    onLoad({ filter: /\.[jt]s$/, namespace: "file" }, ({ path }) => {
      const file = relative(root, path).replaceAll("\\", "/");
      const [, rewrite] = REWRITES.find(([fits]) => fits(file)) ?? [];
      return rewrite && { contents: rewrite(readFileSync(path, "utf8"), root, file), loader: file.slice(-2) };
    });
  },
});
