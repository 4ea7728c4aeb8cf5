// A bundle holds other people's code, so their licences ship beside it.
import { readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";

const RULE = `\n\n${"-".repeat(80)}\n\n`;

/** For a package with no licence file: the notices at the top of its sources. */
function headersOf(sources) {
  const headers = sources.map(
    (file) => /^(\/\/.*\n)+|^\/\*[\s\S]*?\*\//.exec(readFileSync(file, "utf8"))?.[0],
  );
  return [...new Set(headers.filter((header) => /copyright|licen[cs]e/i.test(header ?? "")))];
}

function noticeOf(folder, sources) {
  const { name, version, license } = JSON.parse(readFileSync(join(folder, "package.json"), "utf8"));
  const files = readdirSync(folder).filter((file) => /^(licen[cs]e|notice|copying)/i.test(file));
  if (!license && files.length === 0) throw new Error(`${name} is bundled, but states no licence`);
  const texts =
    files.length > 0 ? files.map((file) => readFileSync(join(folder, file), "utf8")) : headersOf(sources);
  return [`${name} ${version}: ${license ?? "see below"}`, ...texts.map((text) => text.trim())].join("\n\n");
}

/** dist/licenses/NAME.txt, for every package in esbuild's record of a build. */
export function licensesOf(root, name, metafile) {
  const packages = new Map();
  for (const input of new Set(Object.values(metafile.outputs).flatMap(({ inputs }) => Object.keys(inputs)))) {
    const folder = /^.*node_modules\/(@[^/]+\/)?[^/]+/.exec(input)?.[0];
    if (folder)
      packages.set(folder, [...(packages.get(folder) ?? []), join(root, input.replace(/\?.*/, ""))]);
  }
  const notices = [...packages.keys()]
    .sort()
    .map((folder) => noticeOf(join(root, folder), packages.get(folder)));
  return { path: join(root, "dist", "licenses", `${name}.txt`), contents: `${notices.join(RULE)}\n` };
}
