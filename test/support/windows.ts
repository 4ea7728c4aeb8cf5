// Runs Heartwood with Windows' own Node.js: as it is on Windows, and under Wine elsewhere.
import { execFileSync, spawn } from "node:child_process";
import { closeSync, existsSync, mkdirSync, mkdtempSync, openSync, readFileSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { dirname, join } from "node:path";
import { afterAll, onTestFinished } from "vitest";
import { needProgram } from "./programs.ts";
import { CLI, Project, ROOT } from "./project.ts";
import { expectNoCrash, recordCrashes } from "./wine-crashes.ts";

export const UNDER_WINE = process.platform !== "win32";

const TOOLS = join(ROOT, ".tools", "windows");
const NODE = UNDER_WINE ? join(TOOLS, "node", "node.exe") : process.execPath;
const quietly = (program, args, env = process.env) => execFileSync(program, args, { env, stdio: "ignore" });

/** The path as a Windows program names it. */
export const windowsPath = (path) => (UNDER_WINE ? `Z:${path.replaceAll("/", "\\")}` : path);

function fetchProgram(context, file, spec) {
  if (existsSync(file)) return;
  const args = ["create", "-y", "-q", "-p", dirname(file), "--platform", "win-64", "-c", "conda-forge", spec];
  quietly(needProgram(context, "micromamba"), args);
}

/** Python for Windows, as a Windows program names it. It is kept for the next run. */
export function windowsPython(context) {
  if (!UNDER_WINE) return "python";
  const python = join(TOOLS, "python", "python.exe");
  fetchProgram(context, python, "python=3.11");
  return windowsPath(python);
}

/** Node.js for Windows, and koffi's binary for it. They are kept for the next run. */
function fetchTools(context) {
  fetchProgram(context, NODE, "nodejs=20");
  const { version } = JSON.parse(readFileSync(join(ROOT, "node_modules/koffi/package.json"), "utf8"));
  const folder = join(TOOLS, `koffi-${version}`);
  if (!existsSync(join(folder, "node_modules"))) {
    mkdirSync(folder, { recursive: true });
    const flags = ["--os=win32", "--cpu=x64", "--ignore-scripts", "--no-audit", "--no-fund"];
    quietly("npm", ["install", "--prefix", folder, ...flags, `koffi@${version}`]);
  }
  return join(folder, "node_modules");
}

function bootWine(context) {
  needProgram(context, "wine");
  const settings = {
    NODE_PATH: windowsPath(fetchTools(context)),
    WINEPREFIX: mkdtempSync(join(tmpdir(), "heartwood-wine-")),
    WINEPATH: windowsPath(dirname(NODE)),
    WINEDEBUG: "-all",
    WINEDLLOVERRIDES: "mscoree,mshtml,winemenubuilder.exe=",
    LC_ALL: "C.UTF-8",
  };
  const env = { ...process.env, ...settings, DISPLAY: "" };
  const setValue = (key, name, value, type = "REG_SZ") =>
    quietly("wine", ["reg", "add", key, "/v", name, "/t", type, "/d", value, "/f"], env);
  quietly("wineboot", ["-i"], env);
  quietly("wine", ["winecfg", "-v", "win10"], env);
  // Lets a window be made with no display.
  setValue("HKCU\\Software\\Wine\\Drivers", "Graphics", "null");
  recordCrashes(settings.WINEPREFIX, setValue);
  quietly("wineserver", ["-k"], env);
  quietly("wineserver", ["-w"], env);
  // Wine's own services and desktop start with this program and last as long, so no test takes them for its own.
  spawn("wine", ["notepad"], { env, stdio: "ignore" });
  quietly("wine", ["cmd", "/c", "exit"], env);
  return settings;
}

/** Node.js under Wine crashes on a Linux pipe, so a program's three streams are files. */
function runWithFiles(project, args, input = "") {
  const folder = mkdtempSync(project.path("streams-"));
  const [stdin, stdout, stderr] = ["in", "out", "err"].map((name) => join(folder, name));
  project.write(stdin.slice(project.folder.length), input);
  const stdio = [openSync(stdin, "r"), openSync(stdout, "a"), openSync(stderr, "a")];
  // Debian's Wine has no preloader, so a heap at a random address can land where Windows' shared data must go, and a
  // start then fails. Every descendant inherits the setting.
  const command = UNDER_WINE ? ["setarch", ["--addr-no-randomize", "wine", NODE, ...args]] : [NODE, args];
  const { done } = project.spawnProgram(...command, { stdio });
  for (const fd of stdio) closeSync(fd);
  return done.then(({ code }) => ({
    code,
    stdout: readFileSync(stdout, "utf8"),
    stderr: readFileSync(stderr, "utf8"),
  }));
}

const PRELUDE = `
const koffi = require(${JSON.stringify(windowsPath(join(ROOT, "node_modules/koffi")))});
const call = (dll, signature, ...args) => koffi.load(dll + ".dll").func(signature)(...args);`;

/** Call it once in a test file. What it returns is as `Project.create`, but with the test's context first. */
export function windowsProjects() {
  let wine: object | undefined;
  afterAll(() => {
    if (!wine) return;
    for (const flag of ["-k", "-w"]) quietly("wineserver", [flag], { ...process.env, ...wine });
    rmSync(wine.WINEPREFIX, { recursive: true, force: true });
  });
  return async (context, config, files) => {
    if (UNDER_WINE) wine ??= bootWine(context);
    // It runs after the project's own clean-up, so it sees a crash on the way down too.
    if (wine) onTestFinished(() => expectNoCrash(wine.WINEPREFIX));
    const project = await Project.create(config, files);
    Object.assign(project.env, wine);
    project.run = (...args) => project.runWithInput("", ...args);
    project.runWithInput = (input, ...args) => runWithFiles(project, [windowsPath(CLI), ...args], input);
    /** Runs JavaScript on the Windows side, where `call(dll, signature, ...args)` is the API. Returns its value. */
    project.evaluate = async (body) => {
      const script = `${PRELUDE}\n(async () => {${body}})().then((value) => console.log(JSON.stringify(value ?? null)));`;
      const { code, stdout, stderr } = await runWithFiles(project, ["-"], script);
      if (code !== 0) throw new Error(`The script failed:\n${stderr}`);
      return JSON.parse(stdout);
    };
    /** Those of these Windows pids that are running. */
    project.living = (pids) =>
      project.evaluate(
        `return [${pids}].filter((pid) => { try { return process.kill(pid, 0); } catch {} });`,
      );
    project.terminate = (pid) => project.evaluate(`process.kill(${pid}, "SIGKILL");`);
    project.kill = async (path) => {
      const child = await project.untilState(path, "running");
      await project.supervisor.signalChild({ path, signal: "KILL" });
      return child;
    };
    // Without /proc, the project's own clean-up does not see that anything runs.
    if (!UNDER_WINE) onTestFinished(() => project.run("down", "--kill"));
    return project;
  };
}
