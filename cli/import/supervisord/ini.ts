// Reads INI as Python's configparser does for supervisord, with the files that [include] names.
import { dirname, resolve, sep } from "node:path";
import { globSync } from "tinyglobby";
import type { Note } from "../settings.ts";
import { readSource, type Source, sourceError } from "../source.ts";

export type Sections = Map<string, Map<string, string>>;

/** A section or key that comes again is merged or replaced. %(here)s is the folder of the file that has it. */
function readInto(sections: Sections, { file, text }: Source): void {
  const here = dirname(file).replaceAll("%", "%%");
  let section: Map<string, string> | undefined;
  let open: { key: string; indent: number } | undefined;
  for (const [index, whole] of text.split("\n").entries()) {
    const line = whole
      .replace(/(^|\s)[;#].*/s, "")
      .trim()
      .replaceAll("%(here)s", () => here);
    if (line === "") continue;
    const indent = whole.search(/\S/);
    const header = /^\[(.+)\]/.exec(line)?.[1];
    const [, key, value = ""] = /^([^=:]+)[=:](.*)$/s.exec(line) ?? [];
    if (section && open && indent > open.indent) {
      section.set(open.key, `${section.get(open.key)}\n${line}`.trim());
    } else if (header !== undefined) {
      section = sections.get(header) ?? new Map();
      sections.set(header, section);
      open = undefined;
    } else if (section && key !== undefined) {
      open = { key: key.trim().toLowerCase(), indent };
      section.set(open.key, value.trim());
    } else {
      const why = section
        ? "is not KEY=VALUE; a value's further lines must be indented"
        : "comes before any [section]";
      throw sourceError(`${file}:${index + 1}`, `this line ${why}`);
    }
  }
}

/** As Python's glob, in which only *, ? and [ ] are special. */
function filesMatching(pattern: string, cwd: string): string[] {
  const escaped = pattern.replaceAll(sep, "/").replace(/[(){}|]|^!/g, "\\$&");
  const found = globSync(escaped, { cwd, globstar: false, expandDirectories: false });
  return found.map((file) => resolve(cwd, file)).sort();
}

/** `expand` fills in a pattern's %(NAME)s. */
export function readIni(source: Source, expand: (text: string) => string, note: Note): Sections {
  const sections: Sections = new Map();
  readInto(sections, source);
  const patterns = sections.get("include")?.get("files")?.split(/\s+/) ?? [];
  // A space in the folder's own name does not part two patterns.
  const folder = dirname(source.file).replaceAll("%", "%%");
  const whole = patterns.join(" ").replaceAll(`${folder}/`, "./").split(" ").filter(Boolean);
  sections.get("include")?.delete("files");
  for (const pattern of whole.map(expand)) {
    const files = filesMatching(pattern, dirname(source.file));
    if (files.length === 0) note(`[include] ${resolve(dirname(source.file), pattern)} matches no file`);
    for (const file of files) if (file !== source.file) readInto(sections, readSource(file));
  }
  const defaults = sections.get("DEFAULT") ?? [];
  sections.delete("DEFAULT");
  for (const [name, values] of sections)
    if (name.startsWith("program:")) sections.set(name, new Map([...defaults, ...values]));
  return sections;
}
