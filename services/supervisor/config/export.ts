// Writes what is applied as one config file, with no value that came from an environment.
import { dirname } from "node:path";
import { withTexts } from "../../../lib/config/filled-values.ts";
import { render } from "../../../lib/config/render.ts";
import { describeProblem } from "../../../lib/config/resolve.ts";
import { attempt } from "../../../lib/errors.ts";
import { inert } from "../../../lib/inert.ts";
import { ownConfigFile } from "../../../lib/instance/registry.ts";
import { listed } from "../../../lib/wording.ts";
import { effectiveOf, type Settings, withChanges } from "./settings.ts";
import { withVariables } from "./shell-values.ts";

const NAMED_PATHS = 10;

export interface Exported {
  readonly yaml: string;
  readonly notes: string[];
  readonly addedPaths: string[];
}

export function exportConfig(settings: Settings): Exported {
  const { dormant } = effectiveOf(settings);
  const running = settings.added.filter(({ path }) => !dormant.has(path));
  const used = new Set<string>();
  const added = running.map(({ path, definition, templates = [], environment = {} }) => ({
    path,
    definition: withVariables(withTexts(definition, templates), environment, used),
  }));
  const changed = withChanges(
    { ...settings, written: withTexts(settings.written, settings.templates ?? []) },
    added,
  );
  if ("problems" in changed) throw new Error(changed.problems.map(describeProblem).join("\n"));

  const fromShell = running.filter(({ environment }) => environment).map(({ path }) => path);
  const isOwn = settings.file === attempt(ownConfigFile);
  const notes = [
    !isOwn && `Paths are relative to the config, so save this in ${dirname(settings.file)}.`,
    // What is added to the user's own instance has its paths in full. What is written in its config may not.
    isOwn &&
      JSON.stringify(settings.written) !== '{"children":{}}' &&
      `This includes what is in ${settings.file}, where paths start from that file's folder. Remove what the new config should not share with your own instance, such as api.port.`,
    fromShell.length > 0 &&
      `The environment that \`add\` took from its shell is left out for ${listed(fromShell, NAMED_PATHS)}. Put what is needed, such as a virtual environment's PATH, in env or an env_file.`,
    used.size > 0 &&
      `Set these variables, whose values were in what was added: ${[...used].sort().join(", ")}.`,
    dormant.size > 0 &&
      `These were added but no longer fit the config, and are left out: ${listed([...dormant.keys()], NAMED_PATHS)}.`,
  ].filter((note) => note !== false);
  const header = notes.map((note) => `# ${inert(note).replaceAll("\n", " ")}\n`).join("");
  return {
    yaml: `${header}${header && "\n"}${render(changed.written)}`,
    notes,
    addedPaths: running.map(({ path }) => path),
  };
}
