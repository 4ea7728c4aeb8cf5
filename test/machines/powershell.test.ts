// Apart from the other shells of terminal.test.ts, because PowerShell takes seconds to start.
import { expect, test } from "vitest";
import { sleeper } from "../support/children.ts";
import { needProgram } from "../support/programs.ts";
import { Project } from "../support/project.ts";
import { putOnPath } from "../support/terminal.ts";

test("PowerShell completes flags, and the instance's jobs and paths", async (context) => {
  const pwsh = needProgram(context, "pwsh");
  const project = await Project.start({
    children: { loop: sleeper({ replicas: 2 }) },
    jobs: { digest: sleeper() },
  });
  putOnPath(project);
  const script = `heartwood completion powershell | Out-String | Invoke-Expression
    foreach ($line in 'heartwood restart --rol', 'heartwood job run ', 'cd .; heartwood why loop.') {
      (TabExpansion2 $line $line.Length).CompletionMatches.CompletionText }`;
  const env = { ...project.env, POWERSHELL_TELEMETRY_OPTOUT: "1", POWERSHELL_UPDATECHECK: "Off" };
  const { done } = project.spawnProgram(pwsh, ["-NoProfile", "-NonInteractive", "-Command", script], {
    env,
    stdio: ["ignore", "pipe", "pipe"],
  });
  expect(await done).toMatchObject({ stdout: "--rolling\ndigest\nloop.1\nloop.2\n", stderr: "" });
});
