import { existsSync } from "node:fs";
import { MAX_REPLICAS } from "../../../lib/config/keys/child.ts";
import { isMap } from "../../../lib/config/values.ts";
import { type Draft, type Entry, type Env, group } from "../draft.ts";
import type { Settings } from "../settings.ts";
import { bashCommand } from "../shell.ts";
import { type Source, sourceError } from "../source.ts";
import { environmentOf, processOf, type Shell } from "./process.ts";
import { readProject, withVars } from "./project.ts";

const TOOL = "process-compose";
const CONDITIONS = /^process_(started|healthy|log_ready|completed|completed_successfully)$/;

interface Unit {
  readonly name: string;
  readonly entry: Entry;
  /** The entry itself, or its children if its replicas are written out. */
  readonly programs: readonly Entry[];
  /** The condition on each process that it depends on, by that one's name in the source. */
  readonly needs: Map<string, string>;
}

function withoutAnchors(values: Record<string, unknown>): Record<string, unknown> {
  return Object.fromEntries(Object.entries(values).filter(([key]) => !key.startsWith("x-")));
}

function shellOf(project: Settings): Shell {
  const shell = project.section("shell");
  const [program = "bash", argument = "-c"] = [
    shell.template("shell_command"),
    shell.template("shell_argument"),
  ];
  shell.unsupported("elevated_shell_command elevated_shell_argument", "Heartwood elevates nothing");
  return program === "bash" && argument === "-c" ? bashCommand : (line) => [program, argument, line];
}

function needsOf(shape: Settings): Map<string, string> {
  const given = shape.read(["depends_on"], "a map of names", (value) => {
    if (Array.isArray(value)) return value.map((name): [string, unknown] => [String(name), null]);
    return isMap(value) ? Object.entries(value) : undefined;
  });
  return new Map(
    given?.map(([name, value]) => {
      const condition = String((isMap(value) ? value.condition : value) ?? "process_started");
      if (!CONDITIONS.test(condition))
        shape.note(`the condition on ${name} is not known, so it waits until that is ready`);
      for (const key of Object.keys(isMap(value) ? value : {}))
        if (key !== "condition")
          shape.note(`depends_on.${name}.${key} is left out: it is not known as a setting of ${TOOL}`);
      return [name, condition];
    }),
  );
}

function unitOf(
  given: string,
  values: Record<string, unknown>,
  sharedVars: object,
  shell: Shell,
  draft: Draft,
): Unit | undefined {
  const { replicas, depends_on, vars, ...own } = withoutAnchors(values);
  const shape = draft.settings(given, { replicas, depends_on, vars });
  const count = shape.number("replicas") || 1;
  if (count > MAX_REPLICAS) throw sourceError(given, `replicas is more than ${MAX_REPLICAS}`);
  const allVars = { ...sharedVars, ...shape.map("vars"), PC_PROC_NAME: given };
  const text = JSON.stringify({ ...own, log_location: null });
  const replicaAt = (number: number): Entry | undefined => {
    const unfilled = new Set<string>();
    const rendered = withVars(own, { ...allVars, PC_REPLICA_NUM: number }, (key) => unfilled.add(key));
    for (const key of unfilled)
      shape.note(
        `${key} holds a template that is more than a known {{.NAME}}, so it is disabled until you fill that in`,
      );
    const process = draft.settings(given, rendered);
    const entry = processOf(process, draft, shell);
    if (!entry) return undefined;
    process.flag("is_template_disabled");
    process.finish(TOOL);
    const named = Object.entries({ PC_PROC_NAME: given, PC_REPLICA_NUM: String(number) }).filter(([name]) =>
      text.includes(name),
    );
    return {
      ...entry,
      env: { ...Object.fromEntries(named), ...(entry.env as Env) },
      enabled: unfilled.size > 0 ? false : entry.enabled,
    };
  };
  const first = replicaAt(0);
  if (!first) return undefined;
  const isJob = "schedule" in first;
  const [name, needs] = [draft.name(given, isJob ? "jobs" : ""), needsOf(shape)];
  if (isJob) {
    if (count > 1 || needs.size > 0)
      shape.note("replicas and depends_on are left out: it has a schedule, so it is a job");
    draft.jobs[name] = first;
    return undefined;
  }
  if (count < 2 || !text.includes("PC_REPLICA_NUM")) {
    const entry = { ...first, replicas: count === 1 ? undefined : count };
    return { name, entry, programs: [entry], needs };
  }
  shape.note("its replicas differ by PC_REPLICA_NUM, so each is a child of its own");
  const programs = Array.from({ length: count }, (_, number) => replicaAt(number) ?? first);
  const children = programs.map((program, number) => [draft.name(`${name}-${number}`, `/${name}`), program]);
  return { name, entry: group(Object.fromEntries(children)), programs, needs };
}

/** Gives each unit its `depends_on`, and makes a set-up step of each whose end is waited for. */
function link(units: ReadonlyMap<string, Unit>, draft: Draft): void {
  for (const { name, entry, needs } of units.values()) {
    for (const [given, condition] of needs) {
      const programs = units.get(given)?.programs ?? [];
      if (programs.length === 0 || programs[0]?.enabled === false) {
        draft.note(`depends_on ${given} is left out, since that is disabled or is not a child`, name);
        needs.delete(given);
      } else if (condition.startsWith("process_completed")) {
        if (condition === "process_completed")
          draft.note(`now waits for ${given} to succeed, and not just to end`, name);
        if (programs[0]?.health || isMap(programs[0]?.ready))
          draft.note("its probes are left out, since it is ready when it exits", given);
        for (const program of programs) Object.assign(program, { ready: "exit", health: undefined });
        draft.note("is a set-up step, and every child after it waits until it has succeeded", given);
      } else if (condition === "process_started" && isMap(programs[0]?.ready)) {
        draft.note(`now waits for ${given} to be ready, and not just to start`, name);
      }
    }
    entry.depends_on = [...needs.keys()].map((given) => units.get(given)?.name);
  }
}

/** Each after what it needs. A set-up step goes as late as it can, since it holds up all that follows. */
function inStartOrder(units: ReadonlyMap<string, Unit>, file: string): Unit[] {
  const waiting = new Map(units);
  const ordered: Unit[] = [];
  while (waiting.size > 0) {
    const free = [...waiting].filter(([, { needs }]) => ![...needs.keys()].some((name) => waiting.has(name)));
    const services = free.filter(([, { programs }]) => programs[0]?.ready !== "exit");
    if (free.length === 0)
      throw sourceError(file, `depends_on goes round in a circle among ${[...waiting.keys()].join(", ")}`);
    for (const [name, unit] of services.length > 0 ? services : free.slice(0, 1)) {
      ordered.push(unit);
      waiting.delete(name);
    }
  }
  return ordered;
}

export function importCompose(source: Source, draft: Draft): void {
  draft.shareEnvFile(draft.path(".env"));
  const values = withoutAnchors(readProject(source, draft));
  if ("services" in values && !("processes" in values))
    throw sourceError(
      source.file,
      "it has `services`, so it is for Docker Compose, whose files cannot be imported",
    );
  const project = draft.settings("", values);
  Object.assign(draft.env, environmentOf(project));
  const [shell, vars] = [shellOf(project), project.map("vars") ?? {}];
  const units = new Map<string, Unit>();
  for (const [name, process] of Object.entries(project.map("processes") ?? {})) {
    const unit = unitOf(name, isMap(process) ? process : {}, vars, shell, draft);
    if (unit) units.set(name, unit);
  }
  link(units, draft);
  for (const { name, entry } of inStartOrder(units, source.file)) draft.children[name] = entry;

  project.flag("disable_env_expansion");
  project.unsupported("env_cmds", "have a set-up step write an env_file, or use $(…) in the command");
  project.unsupported(
    "log_location log_level log_length log_format log_configuration",
    "Heartwood keeps the logs in its state folder",
  );
  project.unsupported("ordered_shutdown", "children always stop in the reverse of their order");
  project.unsupported("version name is_strict is_tui_disabled mcp_server", "for process-compose itself");
  project.finish(TOOL);
  const override = source.file.replace(/\.ya?ml$/, ".override$&");
  if (override !== source.file && existsSync(override))
    draft.note(`${override} is not read; to take both, give it \`extends\` and import that one`);
  if (units.size === 0) return;
  draft.note(`process-compose is assumed to have been started in ${draft.folder}`);
  draft.note(
    "children start one after another, and get PC_PROC_NAME and PC_REPLICA_NUM only where the file names them",
  );
}
