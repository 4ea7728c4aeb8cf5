import { buildSync } from "esbuild";
import { expect, test, vi } from "vitest";
import { ROOT } from "../support/project.ts";
import { windowsPath, windowsProjects } from "../support/windows.ts";

vi.setConfig({ testTimeout: 400_000 });
const create = windowsProjects();

test("hundreds of exits that come while the event loop is busy are each seen once", async (context) => {
  const exports = ["api", "process", "waits"].map((name) => `export * from "./lib/os/windows/${name}.ts";`);
  const { outputFiles } = buildSync({
    stdin: { contents: exports.join("\n"), resolveDir: ROOT },
    bundle: true,
    platform: "node",
    write: false,
    alias: { koffi: "the-koffi" },
    external: ["the-koffi"],
  });
  const koffi = JSON.stringify(windowsPath(`${ROOT}/node_modules/koffi`));
  const files = { "os.cjs": outputFiles[0].text.replaceAll('"the-koffi"', koffi) };
  const project = await create(context, { children: {} }, files);

  const rounds = await project.evaluate(`
    const { Api, Process, Waits } = require("./os.cjs");
    const api = new Api();
    const waits = new Waits(api);
    const alive = setInterval(() => {}, 1000);
    const rounds = [];
    for (const code of [3, 4]) {
      const { pid } = require("child_process").spawn("ping", ["-n", "600", "127.0.0.1"], { stdio: "ignore" });
      const opened = Array.from({ length: 400 }, () => Process.open(api, pid));
      const codes = [];
      const exits = opened.map((each) => new Promise((seen) => waits.watch(each, (exit) => seen(codes.push(exit.code)))));
      call("kernel32", "int TerminateProcess(intptr_t, uint32_t)", opened[0].handle, code);
      call("kernel32", "void Sleep(uint32_t)", 1500);
      await Promise.all(exits);
      rounds.push(codes);
    }
    clearInterval(alive);
    return rounds;`);
  expect(rounds).toEqual([Array(400).fill(3), Array(400).fill(4)]);
});
