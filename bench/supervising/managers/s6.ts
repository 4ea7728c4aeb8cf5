import { mkdirSync } from "node:fs";
import { type Manager, namesOf } from "../manager.ts";

export const s6: Manager = {
  name: "s6",
  prepare(sandbox, { count, command, logged }) {
    for (const name of namesOf(count)) {
      mkdirSync(sandbox.path("services", name, logged ? "log" : ""), { recursive: true });
      sandbox.write(`services/${name}/run`, `#!/bin/sh\nexec ${command.join(" ")}\n`);
      if (logged)
        sandbox.write(
          `services/${name}/log/run`,
          `#!/bin/sh\nexec s6-log T s268435455 ${sandbox.path(name)}\n`,
        );
    }
  },
  start: async (sandbox) => sandbox.launch("s6-svscan", ["-c", "5000", "services"]),
  status: (sandbox) => sandbox.run("sh", ["-c", 'for each in services/*; do s6-svstat "$each"; done']),
  stop: (sandbox, what) =>
    what === "all"
      ? sandbox.run("s6-svscanctl", ["-t", "services"])
      : sandbox.run("s6-svc", ["-wd", "-d", "services/child1"]),
  logFile: (sandbox) => sandbox.path("child1", "current"),
};
