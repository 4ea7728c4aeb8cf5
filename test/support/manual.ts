import { readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { ROOT } from "./project.ts";

const FENCE = /^```([\w ]*)\n(.*?)^```$/gms;

/** The README, the manual, and the READMEs of the examples and the services. */
export const PAGES = [
  "README.md",
  "CONTRIBUTING.md",
  "CHANGELOG.md",
  ...["docs", "examples", "services"].flatMap((folder) =>
    readdirSync(join(ROOT, folder), { recursive: true })
      .filter((file) => file.endsWith(".md") && !file.includes("node_modules"))
      .map((file) => join(folder, file)),
  ),
];

const read = (page) => readFileSync(join(ROOT, page), "utf8").replaceAll("\r\n", "\n");

/** The text of each fenced block in one of these languages. */
export function blocksOf(page, ...languages) {
  return [...read(page).matchAll(FENCE)]
    .filter(([, language]) => languages.includes(language))
    .map(([, , text]) => text);
}

/** The lines that a reader would type, with continued ones joined. In a `console` block they follow a `$`. */
export function commandsOf(page) {
  const linesIn = (language) =>
    blocksOf(page, language).flatMap((block) => block.replaceAll("\\\n", "").split("\n"));
  const prompted = linesIn("console").flatMap((line) => /^\$ (.*)/.exec(line)?.[1] ?? []);
  return [...linesIn("sh"), ...prompted].filter((line) => /^\s*[^#\s]/.test(line));
}

export const proseOf = (page) => read(page).replace(FENCE, "");
