// Installs and builds whatever is missing or stale. Plain JavaScript with no static dependency,
// because it is the first thing to run in a fresh clone.
import { execFile, execSync } from "node:child_process";
import {
  existsSync,
  mkdirSync,
  readdirSync,
  readFileSync,
  renameSync,
  statSync,
  writeFileSync,
} from "node:fs";
import { dirname, join } from "node:path";
import { fileURLToPath } from "node:url";
import { promisify } from "node:util";

const root = fileURLToPath(new URL("..", import.meta.url));
const stamp = join(root, "dist", ".built");
const sources = [
  "cli",
  "dashboard",
  "gen",
  "launcher",
  "lib",
  "sdk",
  "services",
  "scripts",
  "package.json",
  "package-lock.json",
];

function changedAtMs(path) {
  const stats = statSync(path, { throwIfNoEntry: false });
  if (!stats?.isDirectory()) return stats?.mtimeMs ?? 0;
  return Math.max(stats.mtimeMs, ...readdirSync(path).map((name) => changedAtMs(join(path, name))));
}

/** By npm's own record of node_modules. The lock's date would not do, since git changes it freely. */
function isInstalled() {
  const packagesIn = (file) => (existsSync(file) ? JSON.parse(readFileSync(file, "utf8")).packages : {});
  const installed = packagesIn(join(root, "node_modules", ".package-lock.json"));
  return Object.entries(packagesIn(join(root, "package-lock.json"))).every(
    ([path, { version, optional }]) =>
      path === "" || (installed[path] ? installed[path].version === version : optional),
  );
}

function install() {
  if (isInstalled()) return;
  console.error("Installing dependencies…");
  // Every native part ships as a binary, so no install script is needed, and no compiler.
  const flags = "--include=dev --ignore-scripts --no-audit --no-fund";
  // As `prepare`, this inherits the settings of the npm that called it, such as those of `npm install -g`.
  execSync(`npm ci ${flags} --global=false --dry-run=false`, { cwd: root, stdio: [0, 2, 2] });
}

function writeAll(outputFiles) {
  // A running instance restarts its services from these files, so none is ever missing or half written.
  for (const file of outputFiles) {
    mkdirSync(dirname(file.path), { recursive: true });
    writeFileSync(`${file.path}.new`, file.contents, { mode: 0o755 });
    renameSync(`${file.path}.new`, file.path);
  }
}

/** Writes the library's type declarations. Checking the types is the linter's job. */
async function declare() {
  const tsc = join(root, "node_modules", "typescript", "bin", "tsc");
  await promisify(execFile)(process.execPath, [tsc, "--project", join(root, "sdk")]).catch((error) => {
    throw new Error(`The type declarations could not be written:\n${error.stdout}${error.stderr}`);
  });
}

install();
const sourcesChangedAtMs = Math.max(...sources.map((path) => changedAtMs(join(root, path))));
if (process.argv.includes("--force") || changedAtMs(stamp) < sourcesChangedAtMs) {
  const {
    bundlePrograms,
    bundleModules,
    bundlePreload,
    bundleOnDemand,
    bundleLibrary,
    bundleDashboard,
    copyPython,
  } = await import("./bundle.js");
  const bundlers = [
    bundlePrograms,
    bundleModules,
    bundlePreload,
    bundleOnDemand,
    bundleLibrary,
    bundleDashboard,
    copyPython,
  ];
  await Promise.all([...bundlers.map((bundle) => bundle(root).then(writeAll)), declare()]);
  writeFileSync(stamp, "");
}
