import { dirname } from "node:path/win32";
import { argumentsFor, type Definition, type StartupPlan } from "./plan.ts";
import { xml } from "./xml.ts";

/** A path cannot hold a quote, but a backslash at its end would escape the closing one. */
function quoted(word: string): string {
  return /\s/.test(word) ? `"${word.replace(/\\+$/, "$&$&")}"` : word;
}

export function scheduledTask(plan: StartupPlan): Definition {
  const { name, node, configFile } = plan;
  const args = argumentsFor(plan, "up");
  const risky = [node, ...args].find((word) => /%.*%/.test(word));
  if (risky) throw new Error(`Task Scheduler would take part of this path for a %VARIABLE%: ${risky}`);
  const atBoot = plan.scope === "system";
  const user = `<UserId>${xml(plan.user)}</UserId>`;
  const text = `<Task version="1.2" xmlns="http://schemas.microsoft.com/windows/2004/02/mit/task">
    <RegistrationInfo>
      <Description>Heartwood, for ${xml(configFile)}</Description>
    </RegistrationInfo>
    <Triggers>
      ${atBoot ? "<BootTrigger/>" : `<LogonTrigger>${user}</LogonTrigger>`}
    </Triggers>
    <Principals>
      <Principal id="Owner">
        ${user}
        <LogonType>${atBoot ? "S4U" : "InteractiveToken"}</LogonType>
      </Principal>
    </Principals>
    <Settings>
      <MultipleInstancesPolicy>IgnoreNew</MultipleInstancesPolicy>
      <DisallowStartIfOnBatteries>false</DisallowStartIfOnBatteries>
      <StopIfGoingOnBatteries>false</StopIfGoingOnBatteries>
      <!-- By default a task is ended after three days, and runs below normal priority. -->
      <ExecutionTimeLimit>PT0S</ExecutionTimeLimit>
      <Priority>4</Priority>
      <!-- This covers a failure to start, and not an exit. -->
      <RestartOnFailure>
        <Interval>PT1M</Interval>
        <Count>255</Count>
      </RestartOnFailure>
    </Settings>
    <Actions Context="Owner">
      <Exec>
        <Command>${xml(quoted(node))}</Command>
        <Arguments>${xml(args.map(quoted).join(" "))}</Arguments>
        <WorkingDirectory>${xml(dirname(configFile))}</WorkingDirectory>
      </Exec>
    </Actions>
  </Task>`.replace(/^ {2}/gm, "");
  return {
    text,
    steps: [
      `Save this as ${name}.xml. Run \`heartwood down\` if it is up, and then${atBoot ? ", as an administrator" : ""}:`,
      `  schtasks /create /tn ${name} /xml ${name}.xml`,
      `  schtasks /run /tn ${name}`,
      "Stop it with `heartwood down`: ending the task may not stop the tree in order.",
    ],
    whereToSet: "for your account with `setx`",
  };
}
