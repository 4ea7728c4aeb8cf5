import { execFile } from "node:child_process";
import { mkdtemp, readFile, rm, writeFile } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { fileURLToPath } from "node:url";
import { promisify } from "node:util";
import { WINDOW_SECONDS } from "./cases.ts";

const SOURCE = fileURLToPath(new URL("reference.erl", import.meta.url));
const BOOT = `
  [Source] = init:get_plain_arguments(),
  {ok, Module, Code} = compile:file(Source, [binary, report]),
  {module, _} = code:load_binary(Module, Source, Code),
  Module:main("cases", "traces"),
  halt().`;

function termOf({ path, restart, strategy, maxRestarts, children }): string {
  if (!children) return `{worker, "${path}", ${restart}}`;
  const flags = `{${strategy}, ${maxRestarts}, ${WINDOW_SECONDS}}`;
  return `{supervisor, "${path}", ${restart}, ${flags}, [${children.map(termOf)}]}`;
}

/** Runs all the cases in one Erlang VM, and returns a trace for each. */
export async function tracesOnOtp(erl: string, cases, signal: AbortSignal): Promise<string[][]> {
  const cwd = await mkdtemp(join(tmpdir(), "heartwood-otp-"));
  try {
    const terms = cases.map(({ root, blows }) => {
      const list = blows.map(({ path, how, refusals }) => `{"${path}", ${how}, ${refusals}}`);
      return `{${termOf(root)}, [${list}]}.\n`;
    });
    await writeFile(join(cwd, "cases"), terms.join(""));
    await promisify(execFile)(erl, ["+S", "1", "-noinput", "-eval", BOOT, "-extra", SOURCE], { cwd, signal });
    const lines = (await readFile(join(cwd, "traces"), "utf8")).trimEnd().split("\n");
    return lines.map((line) => line.split(","));
  } finally {
    await rm(cwd, { recursive: true, force: true });
  }
}
