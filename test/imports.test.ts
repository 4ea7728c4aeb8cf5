// The rules that keep the parts apart.
import { readdirSync, readFileSync } from "node:fs";
import { dirname, join, posix } from "node:path";
import { expect, test } from "vitest";
import { ROOT } from "./support/project.ts";

const files = ["cli", "launcher", "lib", "sdk", "services"].flatMap((folder) =>
  readdirSync(join(ROOT, folder), { recursive: true })
    .map((name) => posix.join(folder, String(name).replaceAll("\\", "/")))
    .filter((file) => file.endsWith(".ts") && !/\.(test|contract)\.ts$/.test(file)),
);
const sources = new Map(files.map((file) => [file, readFileSync(join(ROOT, file), "utf8")]));

/** Every import, with a project file as its path from the root. */
const imports = files.flatMap((file) =>
  [
    ...sources
      .get(file)
      .matchAll(/^(?:import|export)( type)? (?:[\w\s{},*]+ from )?"([^"]+)"|\bimport\("([^"]+)"\)/gm),
  ].map(([, typeOnly, stated, lazy]) => {
    const name = stated ?? lazy;
    return {
      file,
      target: name.startsWith(".") ? posix.join(dirname(file), name) : name,
      typeOnly: Boolean(typeOnly),
    };
  }),
);

const offenders = (breaksRule) =>
  imports.filter(breaksRule).map(({ file, target }) => `${file} imports ${target}`);
const partOf = (path) => /^(services\/[^/]+|cli|launcher|lib|sdk)\//.exec(path)?.[1];
const isCore = (path) => /^services\/(supervisor\/tree|.+\/core)\//.test(path);
const isEntryPoint = (path) => /\/(main|boot)\.ts$/.test(path);

test("the scan sees the project's imports", () => {
  expect(imports).toContainEqual({
    file: "lib/os/load.ts",
    target: "lib/os/linux/linux.ts",
    typeOnly: false,
  });
  expect(imports).toContainEqual({ file: "lib/rpc/breaker.ts", target: "opossum", typeOnly: false });
  expect(files.filter(isCore).length).toBeGreaterThan(10);
});

test("a service, the launcher, the command line and the library share code only through lib", () => {
  // `up` in the foreground is its own launcher.
  const allowed = (from, to) =>
    [undefined, from, "lib"].includes(to) || (from === "cli" && to === "launcher");
  expect(offenders(({ file, target }) => !allowed(partOf(file), partOf(target)))).toEqual([]);
});

/** The supervisor's folders, lowest first. Its README groups them into layers. */
const SUPERVISOR_FOLDERS =
  "tree state tokens config logs runs limits pools jobs spend problems peers operations rpc lifetime main.ts".split(
    " ",
  );

test("a folder of the supervisor imports only the folders below it", () => {
  const rankOf = (path) => SUPERVISOR_FOLDERS.indexOf(path.split("/")[2]);
  const isInside = (path) => partOf(path) === "services/supervisor";
  expect(files.filter((file) => isInside(file) && rankOf(file) === -1)).toEqual([]);
  expect(offenders(({ file, target }) => isInside(target) && rankOf(target) > rankOf(file))).toEqual([]);
});

test("the pure cores import no I/O, no clock and no generated type", () => {
  const reached = new Set(files.filter(isCore));
  // The config's types are inferred from the declarations of its keys, and loading those types runs none of them.
  const isInferred = ({ file, typeOnly }) => file === "lib/config/types.ts" && typeOnly;
  for (const file of reached)
    for (const edge of imports)
      if (edge.file === file && sources.has(edge.target) && !isInferred(edge)) reached.add(edge.target);
  expect(offenders(({ file, target }) => reached.has(file) && !sources.has(target))).toEqual([]);
  const impure =
    /\b(Date\.now|new Date\(\)|performance\.|process\.[a-z]|Math\.random|set(Timeout|Interval|Immediate)|console\.)/;
  const code = (file) => sources.get(file).replace(/\/\*[\s\S]*?\*\/|\/\/.*/g, "");
  expect([...reached].filter((file) => impure.test(code(file)))).toEqual([]);
});

test("every gRPC call goes through the one client factory", () => {
  const isTransport = (target) => /^(nice-grpc|@grpc\/)/.test(target);
  expect(offenders(({ file, target }) => isTransport(target) && !file.startsWith("lib/rpc/"))).toEqual([]);
  expect(files.filter((file) => /\bcreateChannel\(/.test(sources.get(file)))).toEqual(["lib/rpc/dialer.ts"]);
});

test("the supervisor touches processes only through the operating system's interface", () => {
  expect(offenders(({ file, target }) => target === "koffi" && !file.startsWith("lib/os/"))).toEqual([]);
  expect(
    offenders(({ file, target }) => /^lib\/os\/\w+\//.test(target) && !file.startsWith("lib/os/")),
  ).toEqual([]);
  expect(
    offenders(
      ({ file, target }) =>
        target === "node:child_process" && /^(lib(?!\/os\/posix)|services\/supervisor)\//.test(file),
    ),
  ).toEqual([]);
  expect(
    files.filter(
      (file) => file.startsWith("services/supervisor/") && /process\.kill\(|\/proc\//.test(sources.get(file)),
    ),
  ).toEqual([]);
});

test("there are no import cycles", () => {
  const cycles = [];
  const done = new Set();
  const visit = (file, trail) => {
    if (trail.includes(file)) cycles.push([...trail.slice(trail.indexOf(file)), file].join(" -> "));
    else if (!done.has(file)) {
      for (const edge of imports)
        if (edge.file === file && sources.has(edge.target)) visit(edge.target, [...trail, file]);
      done.add(file);
    }
  };
  for (const file of files) visit(file, []);
  expect(cycles).toEqual([]);
});

test("nothing runs on import but an entry point, and no module keeps state of its own", () => {
  expect(offenders(({ target }) => isEntryPoint(target))).toEqual([]);
  // The formatter makes each top-level statement, and nothing else but a closing bracket, begin a line.
  const declares =
    /^(import |declare module |export (type )?[{*]|(export )?(const|type|interface|(abstract )?class|(async )?function\*?) |[\s})\]>/]|$)/;
  const holdsState = /^(export )?const \w+(: .+)? = (await |\[\];|\{\};|new \w+(<.*>)?\(\))/;
  const found = files
    .filter((file) => !isEntryPoint(file))
    .flatMap((file) =>
      sources
        .get(file)
        .split("\n")
        .filter((line) => !declares.test(line) || holdsState.test(line))
        .map((line) => `${file}: ${line}`),
    );
  expect(found).toEqual([]);
});
