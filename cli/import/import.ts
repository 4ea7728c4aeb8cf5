// Each format's reader fills a draft. The draft is then validated as a config, and printed.
import { dirname, resolve } from "node:path";
import { render } from "../../lib/config/render.ts";
import { toValidConfig } from "./check.ts";
import { importCompose } from "./compose/compose.ts";
import { Draft } from "./draft.ts";
import { FORMATS, type Format, formatOf } from "./formats.ts";
import { importPm2 } from "./pm2/pm2.ts";
import { importProcfile } from "./procfile.ts";
import type { Variables } from "./references.ts";
import { readSource, type Source, sourceError } from "./source.ts";
import { importSupervisord } from "./supervisord/supervisord.ts";

export interface ImportOptions {
  readonly format?: Format;
  /** The NAME of PM2's env_NAME. */
  readonly profile?: string;
}

const READERS: Readonly<Record<Format, (source: Source, draft: Draft, profile?: string) => void>> = {
  pm2: importPm2,
  supervisord: importSupervisord,
  procfile: importProcfile,
  "process-compose": importCompose,
};

export function importConfig(
  file: string,
  variables: Variables,
  options: ImportOptions = {},
): { yaml: string; notes: string[] } {
  const source = readSource(resolve(file));
  if (source.text.trim() === "") throw sourceError(source.file, "it is empty");
  const format = options.format ?? formatOf(source.file, source.text);
  if (!format)
    throw sourceError(
      source.file,
      `its format cannot be told; if it is one of ${FORMATS.join(", ")}, give --format`,
    );
  if (options.profile !== undefined && format !== "pm2")
    throw sourceError(source.file, `--env is for PM2's files, and this is read as ${format}`);
  const isPiped = /^\/(dev\/(stdin|fd\/)|proc\/)/.test(source.file);
  const draft = new Draft(isPiped ? process.cwd() : dirname(source.file), variables);
  const odd = source.text.split("\n").findIndex((line) => /^[^#;]*[\u00a0\u202f\u200b]/.test(line));
  if (odd >= 0)
    draft.note(`line ${odd + 1} has a no-break or zero-width space, which is kept and parts no words`);
  READERS[format](source, draft, options.profile);
  const config = toValidConfig(draft);
  if (!config.children && !config.jobs)
    throw sourceError(
      source.file,
      [`read as ${format}, it has no program to run`, ...draft.notes()].join("\n"),
    );
  return { yaml: render(config), notes: draft.notes() };
}
