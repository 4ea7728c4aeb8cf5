// Follows the tutorial as its reader does: each line under a command must be in what that command prints.
import { expect, test } from "vitest";
import { blocksOf } from "../support/manual.ts";
import { CLI, Project } from "../support/project.ts";
import { until } from "../support/until.ts";

const PAGE = "docs/tutorial.md";
/** These only look, so the reader may have to wait and ask again. */
const ASKS = /^heartwood (why|check|incidents|task list|logs)\b/;

function stepsOf(block) {
  const prompted = block.startsWith("$ ") ? block : block.replace(/^(?=.)/gm, "$ ");
  return prompted
    .split(/^\$ /m)
    .slice(1)
    .map((step) => step.trimEnd().split("\n"));
}

test("the tutorial does what it says", async () => {
  const project = await Project.create();
  const scripts = blocksOf(PAGE, "js");
  const configs = blocksOf(PAGE, "yaml");
  project.write("agent.mjs", scripts[0]);
  project.write("tasks.mjs", scripts[1]);
  const steps = blocksOf(PAGE, "sh", "console").flatMap(stepsOf);
  expect(steps.length).toBeGreaterThan(25);
  for (const [line, ...wanted] of steps) {
    if (/^heartwood (up|reload)/.test(line))
      project.configure(project.read("heartwood.yaml") + configs.shift());
    const command = line.replace("heartwood up", `heartwood up --port ${project.port}`);
    const run = async () => {
      const script = `heartwood() { "${process.execPath}" "${CLI}" "$@"; }\n${command} 2>&1`;
      const { code, stdout } = await project.spawnProgram("sh", ["-c", script]).done;
      for (const text of wanted) expect(stdout, line).toContain(text);
      if (wanted.length === 0) expect(code, `${line}\n${stdout}`).toBe(0);
      return true;
    };
    await (ASKS.test(line) ? until(line, run) : run());
  }
  expect(configs).toEqual([]);
});
