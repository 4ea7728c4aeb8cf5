import { MAX_REPLICAS } from "../../../lib/config/keys/child.ts";
import { type Draft, type Entry, group } from "../draft.ts";
import { reference, withValues } from "../references.ts";
import type { Settings } from "../settings.ts";
import { type Source, sourceError } from "../source.ts";
import { readIni, type Sections } from "./ini.ts";
import { environmentOf, type Inherited, programOf, umaskOf } from "./program.ts";
import { expand, type Names } from "./values.ts";

const DEFAULT_PRIORITY = 999;
/** The keys that say how many processes a section makes and in what order, and not how one runs. */
const SHAPING = ["priority", "numprocs", "numprocs_start", "process_name"];

const OTHER_SECTIONS: Readonly<Record<string, string>> = {
  eventlistener: "Heartwood does not speak supervisord's event protocol; see incidents.sinks and limits",
  "fcgi-program": "Heartwood does not open a FastCGI socket; run it as a program that opens its own",
  unix_http_server: "Heartwood has an API and a dashboard of its own",
  inet_http_server: "Heartwood has an API and a dashboard of its own",
  supervisorctl: "Heartwood has an API and a dashboard of its own",
  rpcinterface: "Heartwood has an API and a dashboard of its own",
};

interface Context {
  readonly draft: Draft;
  readonly sections: Sections;
  readonly inherited: Inherited;
}

/** A program, or a group with its programs. */
interface Unit {
  readonly name: string;
  readonly priority: number;
  readonly members?: readonly Unit[];
}

function settingsOf(
  draft: Draft,
  about: string,
  values: Iterable<[string, string]>,
  names: Names = {},
): Settings {
  const note = (text: string): void => draft.note(text, about);
  const expanded = [...values].map(([key, value]) => [key, expand(value, names, note)]);
  return draft.settings(about, Object.fromEntries(expanded));
}

function inStartOrder(units: readonly Unit[]): Unit[] {
  return units.toSorted((a, b) => a.priority - b.priority || (a.name < b.name ? -1 : 1));
}

function inheritedFrom(values: Iterable<[string, string]>, draft: Draft): Inherited {
  const section = settingsOf(draft, "[supervisord]", values);
  Object.assign(draft.env, environmentOf(section));
  const user = section.text("user");
  if (user !== undefined) section.note(`user is left out: run Heartwood itself as ${user}`);
  const inherited = { folder: draft.path(section.template("directory") ?? "."), umask: umaskOf(section) };
  section.unsupported("nodaemon silent", "`heartwood up` stays in the foreground, and `up -d` does not");
  section.unsupported(
    "logfile logfile_maxbytes logfile_backups loglevel pidfile childlogdir nocleanup strip_ansi identifier",
    "Heartwood keeps its own files and the logs in its state folder",
  );
  section.unsupported("minfds minprocs", "set these limits where Heartwood is started");
  section.finish("supervisord");
  return inherited;
}

/** Replicas where the processes differ at most in a number that counts from 1, and otherwise a child for each. */
function childOf(
  name: string,
  groupName: string,
  path: string,
  { draft, sections, inherited }: Context,
): Entry | undefined {
  const values = [...(sections.get(`program:${name}`) ?? [])];
  const only = (...keys: string[]): [string, string][] => values.filter(([key]) => keys.includes(key));
  const shape = settingsOf(draft, name, only("numprocs", "numprocs_start"));
  const [count, first] = [shape.number("numprocs") ?? 1, shape.number("numprocs_start") ?? 0];
  if (count > MAX_REPLICAS) throw sourceError(`[program:${name}]`, `numprocs is more than ${MAX_REPLICAS}`);
  const namesAt = (number: string | number): Names => ({
    program_name: name,
    group_name: groupName,
    numprocs: count,
    process_num: number,
  });
  const own = values.filter(([key]) => !SHAPING.includes(key));
  const processAt = (number: string | number, from = own): Entry | undefined =>
    programOf(settingsOf(draft, name, from, namesAt(number)), draft, inherited);

  const isLog = (key: string): boolean => key.endsWith("_logfile");
  // A reference cannot be padded with zeros, and a log's name is not kept anyway.
  const unnumbered = ([key, value]: [string, string]): [string, string] => [
    key,
    isLog(key) ? value.replace(/%\(process_num\)\d*[sdi]/g, "") : value,
  ];
  const uses = own.flatMap(([key, value]) => (isLog(key) ? [] : (value.match(/%\(process_num\)\d*/g) ?? [])));
  if (count === 1 || uses.every((use) => first === 1 && use.endsWith(")"))) {
    if (only("process_name").some(([, value]) => value !== "%(program_name)s"))
      draft.note(
        "process_name is left out: a child has its section's name, and its replicas are NAME.1, NAME.2 and so on",
        name,
      );
    if (count === 1) return processAt(first);
    const entry = processAt(reference("HEARTWOOD_REPLICA"), own.map(unnumbered));
    return entry && { ...entry, replicas: count };
  }
  const children: Record<string, Entry> = {};
  for (let number = first; number < first + count; number++) {
    const entry = processAt(number);
    if (!entry) return undefined;
    const given = settingsOf(draft, name, only("process_name"), namesAt(number)).text("process_name");
    children[draft.name(given && /^\D/.test(given) ? given : `${name}_${given ?? number}`, path)] = entry;
  }
  draft.note("its processes differ by %(process_num), so each is a child of its own", name);
  return group(children);
}

function childrenOf(
  units: readonly Unit[],
  context: Context,
  parent?: { name: string; path: string },
): Record<string, Entry> {
  const children: Record<string, Entry> = {};
  for (const { name, members } of inStartOrder(units)) {
    const own = context.draft.name(name, parent?.path);
    const path = `${parent?.path ?? ""}/${own}`;
    const inner = members && childrenOf(members, context, { name, path });
    const entry = inner ? group(inner) : childOf(name, parent?.name ?? name, path, context);
    if (entry && (!inner || Object.keys(inner).length > 0)) children[own] = entry;
  }
  return children;
}

function unitsOf(sections: Sections, draft: Draft): Unit[] {
  const programs = new Map<string, Unit>();
  const groups: [name: string, settings: Settings][] = [];
  for (const [header, values] of sections) {
    const [, kind = "", name = ""] = /^([^:]*):?(.*)$/.exec(header) ?? [];
    if (kind === "program") {
      const priority = settingsOf(
        draft,
        name,
        [...values].filter(([key]) => key === "priority"),
      ).number("priority");
      programs.set(name, { name, priority: priority ?? DEFAULT_PRIORITY });
    } else if (kind === "group") groups.push([name, settingsOf(draft, name, values)]);
    else if (header === "include") {
      const section = draft.settings("[include]", Object.fromEntries(values));
      section.unsupported("files", "supervisord follows no [include] in a file that is itself included");
      section.finish("supervisord");
    } else if (header !== "supervisord") {
      const why = Object.hasOwn(OTHER_SECTIONS, kind)
        ? OTHER_SECTIONS[kind]
        : "supervisord does not know this section";
      draft.note(`left out: ${why}`, `[${header}]`);
    }
  }
  const alone = new Map(programs);
  const grouped = groups.map(([name, section]): Unit => {
    const members = (section.text("programs")?.split(/[\s,]+/) ?? []).filter(Boolean).flatMap((member) => {
      alone.delete(member);
      if (!programs.has(member))
        section.note(`${member} is left out of the group, since there is no [program:${member}]`);
      return programs.get(member) ?? [];
    });
    const priority = section.number("priority") ?? DEFAULT_PRIORITY;
    section.finish("supervisord");
    return { name, priority, members };
  });
  return [...grouped, ...alone.values()];
}

export function importSupervisord(source: Source, draft: Draft): void {
  const note = (text: string): void => draft.note(text);
  const sections = readIni(source, (text) => withValues(expand(text, {}, note), draft.variables), note);
  const inherited = inheritedFrom(sections.get("supervisord") ?? [], draft);
  Object.assign(draft.children, childrenOf(unitsOf(sections, draft), { draft, sections, inherited }));
  if (Object.keys(draft.children).length === 0) return;
  draft.note("children get no SUPERVISOR_ variables; HEARTWOOD_PATH holds a child's name");
}
