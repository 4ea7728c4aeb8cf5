// Turns the source into the files of dist/. Each function returns them as {path, contents}.
import { createHash } from "node:crypto";
import { isBuiltin } from "node:module";
import { basename, join } from "node:path";
import { build } from "esbuild";
import { licensesOf } from "./licenses.js";
import { savings } from "./savings.js";

const programs = {
  cli: "cli/main.ts",
  launcher: "cli/launcher/main.ts",
  supervisor: "services/supervisor/main.ts",
  "heartbeat-collector": "services/heartbeat-collector/main.ts",
  "restart-manager": "services/restart-manager/main.ts",
  "pool-manager": "services/pool-manager/main.ts",
  gateway: "services/gateway/main.ts",
  worker: "services/pool-manager/worker/main.ts",
  "worker-thread": "services/pool-manager/worker/thread/main.ts",
  interrupt: "lib/os/windows/interrupt/main.ts",
};

/**
 * Native code, and large packages that most processes never load. A bundle's whole text stays in memory.
 * Each is in `dependencies`, but for @grpc/proto-loader: it serves channelz and ORCA, which are never on.
 */
const unbundled = ["koffi", "@photostructure/sqlite", "@grpc/proto-loader", "bullmq", "chokidar", "ioredis"];

const forNode = {
  bundle: true,
  platform: "node",
  target: "node20",
  outdir: "dist",
  write: false,
  metafile: true,
};
const compact = { minifyWhitespace: true, minifySyntax: true, lineLimit: 200 };

/** Leaves no import in the output, so that it can be the body of the function that lib/instance/boot.ts calls. */
const withoutImports = {
  name: "without-imports",
  setup({ onResolve, onLoad }) {
    onResolve({ filter: /^[^.]/ }, ({ path, kind }) => {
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
    onLoad({ filter: /[\\/]lib[\\/]instance[\\/]import-file\.ts$/ }, () => ({
      contents: "export const importFile = bootImportFile;",
    }));
  },
};

export async function bundlePrograms(root) {
  const [bundles, boot] = await Promise.all([
    build({
      ...forNode,
      ...compact,
      absWorkingDir: root,
      entryPoints: programs,
      format: "esm",
      define: { "import.meta.url": "bootUrl" },
      logOverride: { "unsupported-dynamic-import": "error" },
      plugins: [withoutImports, savings(root)],
    }),
    build({ ...forNode, absWorkingDir: root, entryPoints: ["lib/instance/boot.ts"], format: "cjs" }),
  ]);
  const files = bundles.outputFiles.flatMap(({ path, text }) => {
    // A bundle is read as one byte a character. esbuild escapes what is not ASCII everywhere else.
    const wide = /[^\0-\x7f].{0,40}/.exec(text);
    if (wide) throw new Error(`${basename(path)}: write this regular expression with \\u escapes: ${wide}`);
    const hash = createHash("sha256").update(text).digest("hex");
    const contents = `// ${hash}\n(async function (require, bootUrl, bootImportFile) {"use strict";\n${text}})\n`;
    return [
      { path: join(root, "dist", "bundles", basename(path)), contents },
      { path, contents: `#!/usr/bin/env node\n${boot.outputFiles[0].text}` },
    ];
  });
  // A CommonJS script starts sooner than a module, and in less memory.
  const manifest = { path: join(root, "dist", "package.json"), contents: '{ "type": "commonjs" }\n' };
  return [manifest, licensesOf(root, "programs", bundles.metafile), ...files];
}

export async function bundleLibrary(root) {
  const { outputFiles, metafile } = await build({
    ...forNode,
    ...compact,
    absWorkingDir: root,
    entryPoints: { "library/index": "sdk/index.ts" },
    format: "esm",
    external: unbundled,
    plugins: [savings(root)],
    banner: {
      js: 'import { createRequire as bundleRequire } from "node:module"; const require = bundleRequire(import.meta.url);',
    },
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
