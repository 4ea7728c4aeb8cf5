// What can be checked of the manual with no instance. test/machines/readme.test.ts runs its examples.
import { execFileSync } from "node:child_process";
import { existsSync, mkdirSync, symlinkSync } from "node:fs";
import { dirname, join } from "node:path";
import { expect, test } from "vitest";
import { withSubcommands } from "../cli/help/help.ts";
import { withSharedOptionsLast } from "../cli/options.ts";
import { createProgram } from "../cli/program.ts";
import { VERSION } from "../lib/instance/installation.ts";
import { Authority } from "./support/certificates.ts";
import { loadText } from "./support/config.ts";
import { blocksOf, commandsOf, PAGES, proseOf } from "./support/manual.ts";
import { Project, ROOT } from "./support/project.ts";

/** As GitHub makes them: a heading that comes again gets a number. */
function anchorsOf(page) {
  const slugs = [...proseOf(page).matchAll(/^#+ (.*)/gm)].map(([, heading]) =>
    heading
      .toLowerCase()
      .replace(/[^\p{L}\p{N}_ -]/gu, "")
      .replaceAll(" ", "-"),
  );
  return slugs.map((slug, index) => {
    const earlier = slugs.slice(0, index).filter((other) => other === slug).length;
    return earlier > 0 ? `${slug}-${earlier}` : slug;
  });
}

function linksOf(page) {
  return [...proseOf(page).matchAll(/\]\((?!https?:)([^)#]*)(?:#([^)]*))?\)/g)].map(([, path, anchor]) => ({
    page,
    file: path ? join(dirname(page), path) : page,
    anchor,
  }));
}

test("every relative link leads to a file, and to a heading in it", () => {
  const anchors = new Map(PAGES.map((page) => [page, anchorsOf(page)]));
  const links = PAGES.flatMap(linksOf);
  expect(links.length).toBeGreaterThan(200);
  const isBroken = ({ file, anchor }) =>
    anchor === undefined ? !existsSync(join(ROOT, file)) : !anchors.get(file)?.includes(anchor);
  expect(links.filter(isBroken)).toEqual([]);
});

test("the index links every page of the manual, and the README links the index", () => {
  const index = join("docs", "README.md");
  const linkedFrom = (page) => linksOf(page).map(({ file }) => file);
  const pages = PAGES.filter((page) => page.startsWith("docs") && page !== index);
  expect(pages.length).toBeGreaterThan(20);
  expect(pages.filter((page) => !linkedFrom(index).includes(page))).toEqual([]);
  expect(linkedFrom("README.md")).toContain(index);
});

test("the tarball that the manual installs is of this version", () => {
  const named = PAGES.flatMap(commandsOf).flatMap((line) => line.match(/heartwood-\S+\.tgz/g) ?? []);
  expect(new Set(named)).toEqual(new Set([`heartwood-${VERSION}.tgz`]));
});

test("every config is valid", (context) => {
  const { cert, key, ca } = new Authority(context).issue();
  const pems = Object.entries({ "tls/host.pem": cert, "tls/host.key": key, "tls/ca.pem": ca });
  const configs = PAGES.flatMap((page) => blocksOf(page, "yaml").map((text) => ({ page, text })));
  expect(configs.length).toBeGreaterThan(9);
  // The variables and files that the examples leave to their reader.
  const urls = ["SLACK_WEBHOOK", "DISCORD_WEBHOOK", "NTFY_URL"].map((name) => `${name}: http://127.0.0.1/a`);
  const given = `\nenv: {DEADMAN_KEY: key, HOOK_SECRET: secret, NTFY_TOKEN: a, BOT_TOKEN: a, ${urls.join(", ")}}`;
  for (const { page, text } of configs) {
    const withFiles = pems.reduce((now, [name, path]) => now.replace(name, JSON.stringify(path)), text);
    const loaded = loadText(/^env:/m.test(text) ? withFiles : withFiles + given, { "agent.env": "" });
    expect.soft(Array.isArray(loaded) ? loaded : [], `${page}\n${text}`).toEqual([]);
  }
});

test("every overlay is valid over the first config of its page", () => {
  const pages = PAGES.filter((page) => blocksOf(page, "yaml overlay").length > 0);
  expect(pages).not.toEqual([]);
  for (const page of pages)
    for (const overlay of blocksOf(page, "yaml overlay"))
      expect(
        loadText(blocksOf(page, "yaml")[0], { "overlay.yaml": overlay }, ["overlay.yaml"]),
        page,
      ).toHaveProperty("root");
});

/** Each `heartwood …` ends at a comment, a pipe, a redirection or the end of a `$(…)`. A real shell splits its words. */
function callsIn(lines) {
  const calls = lines.flatMap((line) => [
    ...line
      .replace(/ # .*/, "")
      .matchAll(/(?<=^|[\s(])heartwood((?: +(?:'[^']*'|"[^"]*"|[^\s'"|&;<>)])+)+)/g),
  ]);
  if (calls.length === 0) return [];
  const script = calls.map(([, words]) => `printf '%s\\0' ${words}; echo`).join("\n");
  const printed = execFileSync("sh", ["-fc", script], { encoding: "utf8" });
  return printed
    .split("\0\n")
    .slice(0, -1)
    .map((call) => call.split("\0"));
}

/** Why the real command line would refuse these words, if it would. It runs nothing. */
async function refusalOf(words) {
  const args = withSharedOptionsLast(words);
  const program = await createProgram(args[0]);
  for (const command of withSubcommands(program)) {
    command.configureOutput({ writeOut: () => {} });
    if (command.commands.length === 0) command.action(() => {});
  }
  try {
    await program.parseAsync(args, { from: "user" });
  } catch (error) {
    if (error.exitCode !== 0) return error.message;
  }
}

test.skipIf(process.platform === "win32")("every heartwood command in a shell block parses", async () => {
  const [wrong] = callsIn(["x=$(heartwood token --all) # heartwood up"]);
  expect(await refusalOf(wrong)).toBe("error: unknown option '--all'");
  const calls = PAGES.flatMap((page) => callsIn(commandsOf(page)).map((words) => ({ page, words })));
  expect(calls.length).toBeGreaterThan(30);
  for (const { page, words } of calls)
    expect.soft(await refusalOf(words), `${page}: heartwood ${words.join(" ")}`).toBeUndefined();
});

/** What an example may take from the one before it, or leave to its reader. */
const GIVEN = `
  declare const supervised: typeof import("heartwood").supervised;
  declare const self: import("heartwood").Supervised;
  declare const cron: import("heartwood").Component;
  declare const callTheModel: any, loadTheIndex: any, reload: any, search: any;
  declare const database: any, poller: any, payload: any, payloads: any;
`;

test("every JavaScript and TypeScript example compiles against the library's types", async () => {
  const examples = PAGES.flatMap((page) =>
    ["js", "ts"].flatMap((language) =>
      blocksOf(page, language).map((text, index) => [`${page}.${index + 1}.m${language}`, text]),
    ),
  );
  expect(examples.length).toBeGreaterThan(9);
  const compilerOptions = {
    strict: true,
    noImplicitAny: false,
    checkJs: true,
    module: "nodenext",
    lib: ["es2023"],
    types: ["node"],
    skipLibCheck: true,
    noEmit: true,
  };
  const project = await Project.create(undefined, {
    ...Object.fromEntries(examples),
    "given.d.ts": GIVEN,
    "tsconfig.json": JSON.stringify({ compilerOptions }),
  });
  mkdirSync(project.path("node_modules/@types"));
  symlinkSync(join(ROOT, "node_modules/@types/node"), project.path("node_modules/@types/node"), "junction");
  const { done } = project.spawnProgram(process.execPath, [join(ROOT, "node_modules/typescript/bin/tsc")]);
  expect(await done).toMatchObject({ code: 0, stdout: "" });
});
