// Turns the source into the files of dist/. Each function returns them as {path, contents}.
import { createHash } from "node:crypto";
import { readdirSync, readFileSync } from "node:fs";
import { isBuiltin } from "node:module";
import { basename, join } from "node:path";
import { build, transform } from "esbuild";
import { packedDescriptors } from "./descriptors/plugin.js";
import { licensesOf } from "./licenses.js";

const programs = {
  cli: "cli/main.ts",
  launcher: "launcher/main.ts",
  supervisor: "services/supervisor/main.ts",
  "heartbeat-collector": "services/heartbeat-collector/main.ts",
  "restart-manager": "services/restart-manager/main.ts",
  "pool-manager": "services/pool-manager/main.ts",
  gateway: "services/gateway/main.ts",
  worker: "services/pool-manager/worker/main.ts",
  "worker-thread": "services/pool-manager/worker/thread/main.ts",
  interrupt: "lib/os/windows/interrupt/main.ts",
};

/** What a command imports only when it needs it. */
const modules = {
  mcp: "cli/mcp/server.ts",
  "stored-supervisor": "services/supervisor/lifetime/stored.ts",
  "stored-restart-manager": "services/restart-manager/stored.ts",
};

/**
 * Native code, and large packages that most processes never load. A bundle's whole text stays in memory.
 * Each is installed with us, but for @grpc/proto-loader: it serves channelz and ORCA, which are never on.
 */
const unbundled = [
  "koffi",
  "@photostructure/sqlite",
  "@grpc/proto-loader",
  "bullmq",
  "chokidar",
  "http-proxy-agent",
  "https-proxy-agent",
  "ioredis",
];

/** Code that is bundled apart, by the name of its file, since few processes are ever asked for what it does. */
const onDemand = {
  alert: "./launcher/alert.ts",
  reflection: "nice-grpc-server-reflection",
  prometheus: "prom-client",
  connect: "./services/gateway/http/connect.ts",
  "protobuf-json": "./services/gateway/protobuf-json.ts",
  xterm: "./services/supervisor/runs/terminal/xterm.ts",
  "log-search": "./services/supervisor/logs/search/main.ts",
};

/** The functions of those that are imported in the usual way. The first call of one loads its file. */
const loadedAtFirstCall = {
  "protobuf-json": ["fromJson", "fromJsonString", "toJson", "toJsonString"],
  xterm: ["createXterm"],
};

const forNode = {
  bundle: true,
  platform: "node",
  target: "node20",
  outdir: "dist",
  write: false,
  metafile: true,
};
/** Stand-ins for what libraries require of Node.js. Each spares a process a few milliseconds as it starts. */
const alias = { dns: "./scripts/aliases/dns.cjs", net: "./scripts/aliases/net.cjs" };
const programAlias = { ...alias, "node:child_process": "./scripts/aliases/child-process.cjs" };
const compact = { minifyWhitespace: true, minifySyntax: true, lineLimit: 200, alias };

/** Leaves no import in the output, so that it can be the body of the function that lib/instance/boot.ts calls. */
const withoutImports = {
  name: "without-imports",
  setup({ onResolve, onLoad }) {
    onResolve({ filter: /^\./, namespace: "required" }, ({ path }) => ({ path, external: true }));
    onResolve({ filter: /^\.\/(protobuf-json|xterm)\.cjs$/ }, ({ path }) => ({ path, external: true }));
    onResolve({ filter: /^\.\/(alert|connect)\.ts$/ }, ({ path, resolveDir }) =>
      Object.values(onDemand).some((file) => join(resolveDir, path).endsWith(join(file)))
        ? { path: path.replace(/ts$/, "cjs"), namespace: "required" }
        : undefined,
    );
    onResolve({ filter: /^[^.]/ }, ({ path, kind }) => {
      if (kind === "require-call" && path in programAlias) return undefined;
      const apart = Object.keys(onDemand).find((name) => onDemand[name] === path);
      if (apart) return { path: `./${apart}.cjs`, namespace: "required" };
      if (!isBuiltin(path) && !unbundled.includes(path)) return undefined;
      return kind === "require-call" ? { path, external: true } : { path, namespace: "required" };
    });
    onLoad({ filter: /./, namespace: "required" }, async ({ path }) => {
      const required = `require(${JSON.stringify(path)})`;
      if (!isBuiltin(path)) return { contents: `module.exports = ${required};` };
      // Left as CommonJS, it would be copied, export by export, for each file that imports it.
      const names = Object.keys(await import(path)).filter((name) => name !== "default");
      const lines = names.map((name) => `export const ${name} = /* @__PURE__ */ (() => whole.${name})();`);
      return { contents: [`const whole = ${required};`, "export default whole;", ...lines].join("\n") };
    });
    onLoad({ filter: /[\\/](gateway[\\/]protobuf-json|terminal[\\/]xterm)\.ts$/ }, ({ path }) => {
      const file = basename(path, ".ts");
      const names = loadedAtFirstCall[file];
      const lines = names.map((name) => `export const ${name} = (...args) => load().${name}(...args);`);
      const load = `let whole; const load = () => (whole ??= require("./${file}.cjs"));`;
      return { contents: [load, ...lines].join("\n") };
    });
    onLoad({ filter: /[\\/]lib[\\/]instance[\\/]import-file\.ts$/ }, () => ({
      contents: "export const importFile = bootImportFile;",
    }));
  },
};

/** A bundle's whole text stays in memory. This leaves the names of a library's functions, for stack traces. */
const shortLocalNames = {
  name: "short-local-names",
  setup({ onLoad }) {
    onLoad({ filter: /[\\/]node_modules[\\/].*\.[cm]?js$/, namespace: "file" }, async ({ path }) => {
      const { code } = await transform(readFileSync(path), { minifyIdentifiers: true });
      return { contents: code };
    });
  },
};

export async function bundlePrograms(root) {
  const descriptors = await packedDescriptors(root);
  const bundle = (options) =>
    build({
      ...forNode,
      ...compact,
      absWorkingDir: root,
      alias: programAlias,
      format: "esm",
      define: { "import.meta.url": "bootUrl" },
      logOverride: { "unsupported-dynamic-import": "error" },
      plugins: [descriptors, withoutImports],
      ...options,
    });
  const { cli, ...others } = programs;
  const [commands, services, boot] = await Promise.all([
    // Short names make each command start sooner. The other programs keep theirs, for the stack traces in their logs.
    bundle({ entryPoints: { cli }, minifyIdentifiers: true }),
    bundle({
      entryPoints: others,
      inject: ["./scripts/aliases/intervals.ts"],
      plugins: [descriptors, withoutImports, shortLocalNames],
    }),
    build({ ...forNode, absWorkingDir: root, entryPoints: ["lib/instance/boot.ts"], format: "cjs" }),
  ]);
  const outputs = { ...commands.metafile.outputs, ...services.metafile.outputs };
  const files = [...commands.outputFiles, ...services.outputFiles].flatMap(({ path, text }) => {
    // A bundle is read as one byte a character. esbuild escapes what is not ASCII everywhere else.
    const wide = /[^\0-\x7f].{0,40}/.exec(text);
    if (wide) throw new Error(`${basename(path)}: write this regular expression with \\u escapes: ${wide}`);
    const imported = outputs[`dist/${basename(path)}`].imports.map((each) => each.path);
    const held = [...new Set(imported.filter((name) => name.startsWith("./")))];
    const body = `"use strict";const require=bootRequire(${JSON.stringify(held)});\n${text}`;
    const hash = createHash("sha256").update(body).digest("hex");
    const contents = `// ${hash}\n(async function (bootRequire, bootUrl, bootImportFile) {${body}})\n`;
    return [
      { path: join(root, "dist", "bundles", basename(path)), contents },
      { path, contents: `#!/usr/bin/env node\n${boot.outputFiles[0].text}` },
    ];
  });
  // A CommonJS script starts sooner than a module, and in less memory.
  const manifest = { path: join(root, "dist", "package.json"), contents: '{ "type": "commonjs" }\n' };
  return [manifest, licensesOf(root, "programs", { outputs }), ...files];
}

const asModule = {
  ...forNode,
  ...compact,
  format: "esm",
  external: unbundled,
  banner: {
    js: 'import { createRequire as bundleRequire } from "node:module"; const require = bundleRequire(import.meta.url);',
  },
};

export async function bundleModules(root) {
  const { outputFiles, metafile } = await build({
    ...asModule,
    absWorkingDir: root,
    entryPoints: modules,
    outExtension: { ".js": ".mjs" },
  });
  return [licensesOf(root, "modules", metafile), ...outputFiles];
}

/** What a child's Node.js loads when Heartwood holds its socket. That may be an older Node.js than ours. */
export async function bundlePreload(root) {
  const { outputFiles } = await build({
    ...forNode,
    absWorkingDir: root,
    entryPoints: { listen: "lib/preload/main.ts" },
    outExtension: { ".js": ".cjs" },
    format: "cjs",
    target: "node16",
    minifyWhitespace: true,
    lineLimit: 200,
  });
  return outputFiles;
}

/** They are run from their held text, with `module`, `exports` and `require` and nothing else of a module's. */
export async function bundleOnDemand(root) {
  const { outputFiles, metafile } = await build({
    ...forNode,
    ...compact,
    absWorkingDir: root,
    entryPoints: onDemand,
    format: "cjs",
    external: unbundled,
    supported: { "dynamic-import": false },
    banner: { js: '"use strict";const moduleUrl = require("node:url").pathToFileURL(module.filename).href;' },
    define: { "import.meta.url": "moduleUrl" },
    outExtension: { ".js": ".cjs" },
  });
  return [licensesOf(root, "on-demand", metafile), ...outputFiles];
}

export async function bundleLibrary(root) {
  const { outputFiles, metafile } = await build({
    ...asModule,
    absWorkingDir: root,
    entryPoints: { "library/index": "sdk/index.ts" },
  });
  const manifest = {
    path: join(root, "dist", "library", "package.json"),
    contents: '{ "type": "module" }\n',
  };
  return [manifest, licensesOf(root, "library", metafile), ...outputFiles];
}

export async function bundleDashboard(root) {
  const { outputFiles, metafile } = await build({
    absWorkingDir: root,
    entryPoints: {
      index: "dashboard/index.html",
      icon: "dashboard/icon.svg",
      app: "dashboard/main.tsx",
      xterm: "dashboard/xterm/main.ts",
      style: "dashboard/styles/style.css",
    },
    outdir: "dist/dashboard",
    loader: { ".html": "copy", ".svg": "copy" },
    bundle: true,
    format: "esm",
    target: "es2023",
    minify: true,
    write: false,
    metafile: true,
  });
  return [licensesOf(root, "dashboard", metafile), ...outputFiles];
}

/** The Python package, which can be installed from its copy, and the Python side of a pool's worker. */
export async function copyPython(root) {
  const folders = { python: "sdk/python", "python-worker": "services/pool-manager/worker/python" };
  return Object.entries(folders).flatMap(([to, from]) =>
    readdirSync(join(root, from), { recursive: true })
      .filter((file) => /\.(py|toml|typed)$/.test(file) && !/^build[\\/]/.test(file))
      .map((file) => ({
        path: join(root, "dist", to, file),
        contents: readFileSync(join(root, from, file)),
      })),
  );
}
