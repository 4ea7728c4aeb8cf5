// Finds before anything starts the errors that would otherwise fail a run: an unset ${VAR}, a bad env_file.
import { cronProblem, isNeverDue } from "./cron.ts";
import { fillDeadmanUrl } from "./deadman.ts";
import type { Environment } from "./environment.ts";
import { fillSinks } from "./incidents.ts";
import { firstPortOf } from "./listen.ts";
import { problemsOnWindows } from "./platform.ts";
import { fillQueue } from "./queue.ts";
import { StaticEnvironment } from "./static-environment.ts";
import { zoneAmbiguity } from "./time-zone.ts";
import {
  type Command,
  type Config,
  type Diagnostic,
  type ExecutionContext,
  keysOf,
  type ProgramConfig,
  programsOf,
} from "./types.ts";

/** A layer's problems are repeated for each child that has it, until there are this many. */
const MAX_REPEATED = 1000;
const MAX_UNIX_EXIT_CODE = 255;

type Template = readonly [at: Diagnostic["at"], text: string];

function wordsOf(at: Diagnostic["at"], command: Command | null): Template[] {
  return Array.isArray(command) ? command.map((word, index) => [[...at, index], word]) : [];
}

function templatesOf({
  command,
  ready,
  health,
  stop,
  pidFile,
  progress,
  hooks = {},
}: ProgramConfig): Template[] {
  const probes = [
    ["ready", ready.kind === "probe" ? ready.probe : null],
    ["health", health?.probe],
  ] as const;
  return [
    ...wordsOf(["command"], command),
    ...wordsOf(["stop", "command"], stop.command),
    ...Object.entries(hooks).flatMap(([name, hook]) => wordsOf(["hooks", name], hook.command)),
    [["pid_file"], pidFile ?? ""],
    [["progress", "file"], progress?.file ?? ""],
    ...probes.flatMap(([key, probe]): Template[] => {
      if (!probe) return [];
      return probe.kind === "command"
        ? wordsOf([key, "command"], probe.command)
        : [[[key, probe.kind], probe.target]];
    }),
  ];
}

/** It stays silent where a variable may yet come from the login shell, or from a file that a set-up step writes. */
export function preflight(config: Config, base: Environment): Diagnostic[] {
  const programs = programsOf(config.root);
  const filesMayChange = programs.some((program) => program.ready.kind === "exit");
  const problems: Diagnostic[] = [];

  const context = { folder: config.folder, filesMayChange };
  const bases = new Map<string, StaticEnvironment>();
  const reported = new Set<StaticEnvironment>();

  const check = (
    at: Diagnostic["at"],
    where: ExecutionContext,
    hasPort: boolean,
    templates: readonly Template[],
  ): void => {
    const isComplete = where.loginEnv !== "all";
    const key = `${hasPort} ${isComplete}`;
    let env =
      bases.get(key) ?? new StaticEnvironment(context, hasPort ? { ...base, PORT: "1" } : base, isComplete);
    bases.set(key, env);
    for (const layer of where.env) {
      env = env.with(layer);
      if (reported.has(env) && problems.length >= MAX_REPEATED) continue;
      reported.add(env);
      for (const problem of env.problems) problems.push({ ...problem, at: [...at, ...problem.at] });
    }
    for (const [keys, text] of [[["cwd"], where.cwd] as const, ...templates])
      env.fill([...at, ...keys], text, problems);
  };

  for (const program of programs) {
    const hasPort = program.port !== null || firstPortOf(program.listen) !== undefined;
    if (program.enabled) check(keysOf(program.path), program, hasPort, templatesOf(program));
    const code = program.rest?.exitCodes.find((each) => each > MAX_UNIX_EXIT_CODE);
    if (code !== undefined && process.platform !== "win32")
      problems.push({
        at: [...keysOf(program.path), "rest", "exit_codes"],
        message: `has ${code}, but exit codes on this system end at ${MAX_UNIX_EXIT_CODE}; a program that exits with ${code} is seen to exit with ${code % (MAX_UNIX_EXIT_CODE + 1)}`,
      });
  }
  for (const pool of config.pools) {
    const { source } = pool;
    problems.push(...fillQueue(config.folder, pool, base).problems);
    if (source.kind === "external") continue;
    const templates: Template[] =
      source.kind === "module" ? [[["module"], source.module]] : wordsOf([source.kind], source.command);
    check(["worker_pools", pool.name], pool, false, [...templates, [["python"], pool.python ?? ""]]);
  }
  for (const job of config.jobs) {
    // These two are not part of resolving, so that a stored config that has one still opens.
    if (job.schedule !== null && !cronProblem(job.schedule) && isNeverDue(job.schedule))
      problems.push({ at: ["jobs", job.name, "schedule"], message: "is never due" });
    const ambiguity = zoneAmbiguity(job.timezone ?? "");
    if (ambiguity) problems.push({ at: ["jobs", job.name, "timezone"], message: ambiguity });
    if (job.command === null || !job.enabled) continue;
    const templates = [
      ...wordsOf(["command"], job.command),
      ...wordsOf(["stop", "command"], job.stop.command),
    ];
    check(["jobs", job.name], job, false, templates);
  }
  return [
    ...problems,
    ...(process.platform === "win32" ? problemsOnWindows(config) : []),
    ...fillSinks(config, base).flatMap((sink) => sink.problems),
    ...fillDeadmanUrl(config, base).problems,
  ];
}
