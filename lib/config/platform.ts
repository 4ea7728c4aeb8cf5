// Finds the settings that mean nothing on Windows.
import { type Config, type Diagnostic, keysOf, programsOf } from "./types.ts";

export function problemsOnWindows({ root, pools, jobs }: Config): Diagnostic[] {
  const all = [
    ...programsOf(root).map((program) => [keysOf(program.path), program] as const),
    ...pools.map((pool) => [["worker_pools", pool.name], pool] as const),
    ...jobs.map((job) => [["jobs", job.name], job] as const),
  ];
  return all.flatMap(([at, settings]) => {
    const { user, logs } = settings;
    const problems: Diagnostic[] = [];
    const report = (keys: string[], message: string) => problems.push({ at: [...at, ...keys], message });
    if ("listen" in settings && settings.listen.length > 0)
      report(
        ["listen"],
        "cannot be set on Windows, where programs have no way to be handed a socket; use `port`",
      );
    if ("ready" in settings && settings.ready.kind === "notify")
      report(
        ["ready"],
        "cannot be notify on Windows, which has no Unix datagram sockets; use heartbeat, log or a probe",
      );
    if (user !== null)
      report(["user"], "cannot be set on Windows, where every child runs as the user who runs Heartwood");
    if (logs.file?.startsWith("/dev/")) report(["logs", "file"], "names a device that Windows does not have");
    return problems;
  });
}
