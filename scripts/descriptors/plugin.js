// protobuf-es decodes and links every descriptor as a process starts, which takes a third of a command's time. This
// plugin has it do so once, in the build, and replaces each module that exports descriptors with the result.
import { readdirSync } from "node:fs";
import { join } from "node:path";
import { build } from "esbuild";

const WELL_KNOWN = "@bufbuild/protobuf/wkt";
const DESCRIPTOR_FILE = "google/protobuf/descriptor";
const quoted = JSON.stringify;

/** Runs the modules, and gives their exports. */
async function evaluate(root, paths) {
  const lines = [
    ...paths.map((path, index) => `import * as module${index} from ${quoted(path)};`),
    `export const modules = [${paths.map((_, index) => `module${index}`)}];`,
    `export * as wellKnown from ${quoted(WELL_KNOWN)};`,
    'export * from "./scripts/descriptors/pack.ts";',
  ];
  const stdin = { contents: lines.join("\n"), resolveDir: root };
  const { outputFiles } = await build({ stdin, bundle: true, platform: "node", format: "esm", write: false });
  return import(`data:text/javascript;base64,${Buffer.from(outputFiles[0].contents).toString("base64")}`);
}

const fileOf = (value) => (value?.kind === "file" ? value : value?.file);
const importOf = (name, as) => `import { file as ${as} } from ${quoted(`packed:${name}`)};`;

/** The source of a module with these exports, which are descriptors, enums and constants. */
function moduleSource(exports) {
  const lines = exports.map(([name, value], index) => {
    if (typeof value === "function") throw new Error(`${name} is a function, and cannot be packed`);
    if (!fileOf(value)) return `export const ${name} = ${quoted(value)};`;
    const file = `file${index}`;
    const desc = value.kind === "file" ? file : `/* @__PURE__ */ typeIn(${file}, ${quoted(value.typeName)})`;
    return `${importOf(fileOf(value).name, file)} export const ${name} = ${desc};`;
  });
  return ['import { typeIn } from "./scripts/descriptors/unpack.ts";', ...lines].join("\n");
}

function fileSource(file, { plain, json, proto }) {
  const dependencies = file.dependencies.map((_, index) => `dependency${index}`);
  return [
    'import { unpack } from "./scripts/descriptors/unpack.ts";',
    importOf(DESCRIPTOR_FILE, "descriptorFile"),
    ...file.dependencies.map(({ name }, index) => importOf(name, dependencies[index])),
    `const source = { json: () => ${quoted(json)}, proto: () => ${quoted(proto)},`,
    "descriptorFile: () => descriptorFile };",
    `export const file = /* @__PURE__ */ unpack(${quoted(plain)}, [${dependencies}], source);`,
  ].join("\n");
}

export async function packedDescriptors(root) {
  const generated = readdirSync(join(root, "gen"), { recursive: true }).filter((file) =>
    file.endsWith(".ts"),
  );
  const paths = [...generated.map((file) => join(root, "gen", file)), join(root, "lib", "rpc", "health.ts")];
  const { modules, wellKnown, pack } = await evaluate(root, paths);
  const used = new Set(
    modules.flatMap((module) => Object.values(module).flatMap((each) => fileOf(each) ?? [])),
  );
  used.add(wellKnown.file_google_protobuf_descriptor);
  for (const file of used) for (const dependency of file.dependencies) used.add(dependency);
  const wellKnownSource = [
    `export * from ${quoted(WELL_KNOWN)};`,
    'export { durationFromMs, timestampFromDate, timestampFromMs, timestampNow } from "./scripts/descriptors/timestamps.ts";',
    moduleSource(Object.entries(wellKnown).filter(([, value]) => used.has(fileOf(value)))),
  ].join("\n");
  const sources = new Map([
    [WELL_KNOWN, wellKnownSource],
    ...[...used].map((file) => [file.name, fileSource(file, pack(file))]),
    ...paths.map((path, index) => [path, moduleSource(Object.entries(modules[index]))]),
  ]);
  const load = ({ path }) =>
    sources.has(path) ? { contents: sources.get(path), resolveDir: root } : undefined;
  return {
    name: "packed-descriptors",
    setup({ onResolve, onLoad }) {
      const packed = (path) => ({ path, namespace: "packed", sideEffects: false });
      onResolve({ filter: /^packed:/ }, ({ path }) => packed(path.slice("packed:".length)));
      // Libraries get protobuf-es's own.
      onResolve({ filter: /^@bufbuild\/protobuf\/wkt$/, namespace: "file" }, ({ path, importer }) =>
        importer.slice(root.length).includes("node_modules") ? undefined : packed(path),
      );
      onLoad({ filter: /./, namespace: "packed" }, load);
      onLoad({ filter: /(_pb|health)\.ts$/, namespace: "file" }, load);
    },
  };
}
