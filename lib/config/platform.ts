// Finds the settings that mean nothing on Windows.
import { type Config, keysOf, type Problem, programsOf } from "./types.ts";

export function problemsOnWindows({ root, pools, jobs }: Config): Problem[] {
  const all = [
    ...programsOf(root).map((program) => [keysOf(program.path), program] as const),
    ...pools.map((pool) => [["worker_pools", pool.name], pool] as const),
    ...jobs.map((job) => [["jobs", job.name], job] as const),
  ];
  return all.flatMap(([at, settings]) => {
    const { user, logs } = settings;
    const problems: Problem[] = [];
    if ("listen" in settings && settings.listen.length > 0)
      problems.push({
        at: [...at, "listen"],
        message: "cannot be set on Windows, where programs have no way to be handed a socket; use `port`",
      });
    if ("ready" in settings && settings.ready.kind === "notify")
      problems.push({
        at: [...at, "ready"],
        message:
          "cannot be notify on Windows, which has no Unix datagram sockets; use heartbeat, log or a probe",
      });
    if (user !== null)
      problems.push({
        at: [...at, "user"],
        message: "cannot be set on Windows, where every child runs as the user who runs Heartwood",
      });
    if (logs.file?.startsWith("/dev/"))
      problems.push({ at: [...at, "logs", "file"], message: "names a device that Windows does not have" });
    return problems;
  });
}
