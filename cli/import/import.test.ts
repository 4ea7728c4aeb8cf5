import { mkdirSync, mkdtempSync, readFileSync, realpathSync, rmSync, writeFileSync } from "node:fs";
import { createRequire } from "node:module";
import { availableParallelism, tmpdir } from "node:os";
import { dirname, join } from "node:path";
import { describe, expect, onTestFinished, test } from "vitest";
import { parse } from "yaml";
import { loadConfig } from "../../lib/config/load.ts";
import { timetableOf } from "../../lib/config/timetable.ts";
import { ROOT } from "../../test/support/project.ts";
import { importConfig } from "./import.ts";

const SECRET = "s3cret-value";

/** Imports the first of the files. Unless a note says what it lacks, the result must validate in another folder. */
function imported(files, variables = {}, options = {}) {
  const folder = realpathSync(mkdtempSync(join(tmpdir(), "heartwood import ")));
  onTestFinished(() => rmSync(folder, { recursive: true }));
  const write = (name, text) => {
    mkdirSync(dirname(join(folder, name)), { recursive: true });
    writeFileSync(join(folder, name), text, { mode: 0o755 });
    return join(folder, name);
  };
  const [first] = Object.entries(files).map(([name, text]) => write(name, text));
  const { yaml, notes } = importConfig(first, { PATH: process.env.PATH, ...variables }, options);
  const given = `env: ${JSON.stringify({ ...variables, ...parse(yaml).env })}\n${yaml.replace(/^env:\n( .*\n)+/m, "")}`;
  if (!notes.join().includes("before this config can run"))
    loadConfig(write("elsewhere/heartwood.yaml", given));
  const local = (text) => text.replaceAll(folder, "/here");
  expect(yaml + notes.join()).not.toContain(SECRET);
  return { ...parse(local(yaml)), yaml: local(yaml), notes: local(notes.join("\n")) };
}

const pm2 = (apps, files = {}) => imported({ "apps.json": JSON.stringify({ apps }), ...files });
const script = (app, before = "") =>
  `${before}\nmodule.exports = { apps: [{ name: "a", script: "a.js", ${app} }] };`;
const program = (lines, variables) => imported({ "a.conf": `[program:a]\n${lines}` }, variables);
const compose = (text, variables) => imported({ "process-compose.yaml": text }, variables);

describe.skipIf(process.platform === "win32")("import", () => {
  test.for([{}, { DB: "one" }, { DATABASE: "two" }])(
    "a fallback to another variable is named, with %o",
    (set) => {
      const env = "env: { A: process.env.DB || process.env.DATABASE || 'dev', B: process.env.LONE || 'x' }";
      const { notes } = imported({ "a.config.js": script(env) }, set);
      expect(notes.match(/^.*(?=: the file falls back)/gm)).toEqual(["DB || DATABASE"]);
    },
  );

  test("a variable that the child's own env or user would change is named, or gets its present value", () => {
    const args = "args: [process.env.MODE || 'dev', process.env.PORT || 80]";
    const env = "env: { MODE: 'production', PORT: process.env.PORT || 80 }";
    const { notes } = imported({ "a.config.js": script(`${args}, ${env}`) });
    expect(notes.match(/took \w+ from your shell/g)).toEqual(["took MODE from your shell"]);
    const lines = "command=%(ENV_HOME)s/x %(ENV_MODE)s\nuser=nobody";
    expect(program(lines, { HOME: "/home/me", MODE: "dev" }).children.a).toMatchObject({
      command: ["/home/me/x", "${MODE}"],
    });
  });

  test.for([
    "pm2/ecosystem.config.cjs",
    "supervisord/supervisord.conf",
    "compose/process-compose.yaml",
    "procfile/Procfile",
  ])("%s gives the same as UTF-16 with CRLF", (path) => {
    const text = readFileSync(join(ROOT, "test/import/samples", path), "utf8");
    const saved = Buffer.from(`\ufeff${text.replaceAll("\n", "\r\n")}`, "utf16le");
    const [plain, other] = [text, saved].map((bytes) => imported({ [path]: bytes }, { SAMPLE_KEY: SECRET }));
    expect(other).toEqual(plain);
    expect(plain.yaml).toContain("${SAMPLE_KEY");
  });

  test.for([
    ["a.txt", "hello", "give --format"],
    ["Procfile", " \n", "it is empty"],
    ["Procfile", "web: a\nno colon", "Procfile:2: this line is not NAME: COMMAND"],
    ["a.conf", "[program:a]\ncommand=a \\\n--more", "a.conf:3: this line is not KEY=VALUE"],
    ["a.conf", "[program:a]\ncommand=a 'b", "a quote that is not closed"],
    ["a.json", '{"apps": [\n{"script": "a" "name": "b"}]}', "a.json:2: this is not valid JSON"],
    ["a.json", '{"apps": [{"script": process.exit()}]}', "executed only in a .js file"],
    [
      "a.json",
      '{"apps": [{"a": true, "b": 1e3,\n"instances": max}]}',
      "a.json:2: this is not valid JSON: a value is a word",
    ],
    ["a.yaml", "apps:\n- script: a\n  script: b", "a.yaml:3: script is written twice"],
    ["a.js", "\nthrow new Error('no key')", "on line 2: Error: no key"],
    ["a.js/a.js", "\n\nnot code", "on line 3: SyntaxError"],
    ["a.js", "process.exit(3)", "it exited with 3"],
    ["compose.yaml", "services: {}", "Docker Compose"],
    ["a.yaml", "processes: {a: {command: a, depends_on: [b]}, b: {command: b, depends_on: [a]}}", "circle"],
    ["a.yaml", "extends: a.yaml", "it extends itself"],
  ])("%s with %j is refused", ([name, text, message]) => {
    expect(() => imported({ [name]: text })).toThrow(message);
  });

  test("what is kept as written, but is likely a slip, is named", () => {
    expect(imported({ Procfile: "a: a\nb: b\u00a0c" }).notes).toContain("line 2 has a no-break");
    expect(program('command="a b"').notes).toContain("command is quoted as a whole");
    expect(program('command=a\ndirectory="/srv"').notes).toContain("directory is in quotes");
  });

  test("a script that is not built yet may be in a folder with a space", () => {
    const { children } = imported({ "a.js": script('script: __dirname + "/dist/a.js"') });
    expect(children.a.command).toEqual(["node", "/here/dist/a.js"]);
  });

  test("names are made valid and distinct", () => {
    const names = ["Été 1", "2nd", "jobs", "api", "API", "日本", "__proto__", "x".repeat(99)];
    const { children, notes } = pm2(names.map((name) => ({ name, script: "a.js" })));
    expect(Object.keys(children)).toEqual([
      "Ete-1",
      "app-2nd",
      "jobs-2",
      "api",
      "API-2",
      "app",
      "proto__",
      "x".repeat(58),
    ]);
    expect(notes).toContain("API: is named API-2");
  });

  test("what a config would refuse is left out and named", () => {
    const app = {
      script: "a.js",
      out_file: "both.log",
      max_restarts: -1,
      kill_timeout: "soon",
      env: { "A=B": 1, C: "“c”" },
    };
    const { children, notes } = pm2([app, app, { name: "none" }]);
    expect(children.a).not.toHaveProperty("logs");
    expect(notes).toContain("a, a-2: out_file is left out, and that file is left alone");
    for (const named of ["a.restart.max_restarts", "a.env.A=B", "kill_timeout", "none: is"])
      expect(notes).toContain(`${named} ${named.endsWith(" is") ? "" : "is "}left out`);
  });

  test("each setting in PM2's own schema is known", () => {
    const schema = JSON.parse(readFileSync(join(ROOT, "node_modules/pm2/lib/API/schema.json"), "utf8"));
    const keys = Object.entries(schema).flatMap(([key, { alias = [] }]) => [key, alias].flat());
    const { notes } = pm2([{ ...Object.fromEntries(keys.map((key) => [key, "1"])), script: "a.js" }]);
    expect(notes.match(/\S+(?= is left out: it is not known)/g)).toEqual(["^env_\\S*$"]);
  });

  test("PM2's JSON may be JavaScript's, and an app may stand alone", () => {
    const text = `// a comment\n{ script:'a.js', /* b */ "args": ['it\\'s "x", ]', "//y",], }`;
    expect(imported({ "a.json": text }).children.a.command).toEqual(["node", "a.js", `it's "x", ]`, "//y"]);
    expect(imported({ "a.yml": "- script: a.js\n  env: {N: 1}" }).children.a.env).toEqual({ N: 1 });
  });

  test.for([
    [
      { script: "a.py", interpreter: "venv/bin/python", interpreter_args: "-O" },
      ["venv/bin/python", "-O", "a.py"],
    ],
    [{ script: "a.sh" }, ["bash", "a.sh"]],
    [{ script: "tool", args: "x" }, ["./tool", "x"]],
    [{ script: "bin/www" }, ["node", "bin/www"]],
    [{ script: "sleep", args: 5 }, ["sleep", 5]],
    [{ script: "my app.js" }, ["node", "my app.js"]],
    [{ script: "npm run start" }, "npm run start"],
    [{ script: "source .env && a ${B}" }, ["bash", "-c", "source .env && a $${B}"]],
  ])("PM2 runs %j as %j", ([app, command]) => {
    const files = { tool: "#!/bin/sh", "bin/www": "require('x')", "my app.js": "" };
    expect(pm2([{ name: "a", ...app }], files).children.a.command).toEqual(command);
  });

  test("PM2's cluster of Node.js processes becomes replicas on a held socket, which start first", () => {
    const { children, notes } = pm2([
      { name: "a", script: "a.js", instances: 2, env: { PORT: 3000 } },
      { name: "b", script: "a.js", exec_mode: "cluster", env: { PORT: 3001, HOST: "0.0.0.0" } },
      { name: "c", script: "a.js", env: { PORT: 3002 } },
    ]);
    expect(children.a).toMatchObject({ replicas: 2, listen: 3000, replace: "start_first" });
    expect([children.a.port, children.a.env]).toEqual([undefined, undefined]);
    expect(children.b).toMatchObject({ listen: "0.0.0.0:3001", replace: "start_first" });
    expect([children.b.replicas, children.c.listen, children.c.env]).toEqual([
      undefined,
      undefined,
      { PORT: 3002 },
    ]);
    expect(notes).toMatch(/a: cluster mode becomes.*on loopback.*0\.0\.0\.0:3000/);
  });

  test("a cluster that cannot be given a held socket gets a port for each replica, but never another app's", () => {
    const app = (name, PORT, instances) => ({
      name,
      script: "a.js",
      interpreter: "bun",
      instances,
      env: { PORT },
    });
    const { children, notes } = pm2([
      app("a", 3000, 2),
      app("b", 4000, 2),
      app("c", 4001),
      app("d", undefined, "max"),
    ]);
    expect(children.a).toMatchObject({ replicas: 2, port: 3000 });
    expect([children.b.replicas, children.b.env]).toEqual([undefined, { PORT: 4000 }]);
    expect(children.d.replicas ?? 1).toBe(availableParallelism());
    expect(notes).toMatch(/a: in cluster mode.*PORT 3000 to 3001/);
  });

  test("PM2's cron without autorestart is a job, and what it ignores is not watched", () => {
    const apps = [
      { name: "a", script: "a.js", cron: "@daily", autorestart: false },
      { name: "b", script: "a.js", watch: true, ignore_watch: ["logs", "node_modules"] },
      { name: "c", script: "a.js", watch: true },
    ];
    const { children, jobs } = pm2(apps, { "logs/a": "", "src/a": "" });
    expect(jobs.a).toMatchObject({ command: ["node", "a.js"], schedule: "@daily" });
    expect(children.b).toMatchObject({
      watch: ["/here"],
      watch_ignore: ["/here/logs", "/here/node_modules"],
    });
    expect(children.c.watch_ignore).toEqual([".*"]);
  });

  test.for(["0 3 1 * 1", "0 3 */2 * mon", "5/15 * * * *", "0 0 2/5 2/3 *", "*/20 0 0 L * *", "0 0 * * 1/2"])(
    "PM2's %j is due when PM2's own library says",
    (cron_restart) => {
      const { schedule } = pm2([{ name: "a", script: "a.js", cron_restart }]).jobs["restart-a"];
      const pm2Cron = createRequire(join(ROOT, "node_modules/pm2/index.js"))("croner")(cron_restart);
      const timetable = timetableOf(schedule, null);
      for (let count = 0, wallMs = Date.UTC(2025, 0, 1); count < 8; count++) {
        const expected = pm2Cron.next(new Date(wallMs)).getTime();
        wallMs = timetable(wallMs);
        expect(wallMs).toBe(expected);
      }
    },
  );

  test.for([
    [{}, { delay: "0s", max_restarts: 15, max_restart_window: "15s" }],
    [
      { max_restarts: 4, min_uptime: "5s", restart_delay: 500 },
      { delay: "0.5s", max_restarts: 3, max_restart_window: "13.5s" },
    ],
    [{ restart_delay: 2000 }, { delay: "2s", max_restarts: 1_000_000 }],
  ])("PM2's %j restarts as %j", ([keys, restart]) => {
    expect(pm2([{ script: "a.js", ...keys }]).children.a.restart).toEqual(restart);
  });

  test("process.env stays a reference, with its default", () => {
    const env = `{
      A: e.KEY, B: e.NONE ?? e.KEY, C: Number(e.PORT) || 80, D: e.NONE || "d", E: e.NONE, NONE: e.NONE,
      F: e.MODE === "live" ? 1 : 2, G: "live",
    }`;
    const variables = { KEY: SECRET, PORT: "81", MODE: "live" };
    const text = script(
      `args: e.FLAGS + " z", env: ${env}`,
      "const e = process.env; console.log('noise'); setInterval(() => {}, 9);",
    );
    const { children, notes } = imported({ "a.config.js": text }, { ...variables, FLAGS: "-x -y" });
    expect(children.a.env).toEqual({
      A: "${KEY}",
      B: "${KEY}",
      C: "${PORT:-80}",
      D: "${NONE:-d}",
      E: "${NONE:-}",
      F: 1,
      G: "live",
    });
    expect(children.a.command).toBe("exec node a.js ${FLAGS} z");
    for (const part of ["was executed", "env.F: is computed", "env.NONE: comes from NONE"])
      expect(notes).toContain(part);
  });

  test("a reference is found in a file that fails without the variable, or that reshapes it", () => {
    const text = script(
      'cwd: require("node:path").resolve(e.DIR, "app"), env: { A: e.NONE || e.KEY, B: `x${e.KEY.split(",")[0]}` }',
      "const e = process.env;",
    );
    const { children } = imported({ "a.config.js": text }, { KEY: SECRET, DIR: "/srv/data" });
    expect(children.a).toMatchObject({ cwd: "${DIR}/app", env: { A: "${KEY}", B: "x${KEY}" } });
  });

  test("a spread of process.env is not written out, in a module either", () => {
    const text = `import { env } from "node:process";
      export default { apps: [{ script: "a.js", env: { ...env, MODE: "live" } }] };`;
    const { children } = imported(
      { "a.config.js": text },
      { KEY: SECRET, EMPTY: "", "a.b": SECRET, MODE: "live" },
    );
    expect(children.a.env).toEqual({ MODE: "live" });
  });

  test("a file that is loaded as dotenv does becomes the env_file", () => {
    const loader = `const text = require("node:fs").readFileSync(".env", "utf8");
      module.exports = Object.fromEntries(text.split("\\n").map((line) => line.split("=")));
      Object.assign(process.env, module.exports);`;
    const { env_file, children } = imported({
      "a.config.js": script(
        "env: { A: process.env.API_KEY, B: parsed.DB_TOKEN }",
        'const parsed = require("loader");',
      ),
      "node_modules/loader/index.js": loader,
      ".env": `API_KEY=${SECRET}\nDB_TOKEN=${SECRET}-2`,
    });
    expect([env_file, children.a.env]).toEqual(["/here/.env", { A: "${API_KEY}", B: "${DB_TOKEN}" }]);
  });

  const budget = { delay: "1s", max_restarts: 3, max_restart_window: "3s", recovery_timeout: "never" };
  test.for([
    ["", { policy: "transient", ...budget }],
    ["autorestart=TRUE", budget],
    ["autorestart=false", "temporary"],
    ["exitcodes=2", { ...budget, fatal_exit_codes: [2] }],
    [
      "startretries=9\nstartsecs=4",
      { policy: "transient", ...budget, max_restarts: 9, max_restart_window: "36s" },
    ],
    ["startsecs=0", { policy: "transient", delay: "1s", max_restarts: 1_000_000 }],
  ])("supervisord's %j restarts as %j", ([line, restart]) => {
    expect(program(`command=a\n${line}`).children.a.restart).toEqual(restart);
  });

  test("supervisord's logs, start time and unset variables", () => {
    const { children, notes } = program(`command=a %(ENV_NONE)s
numprocs=3\nstartsecs=2\nuser=www\nstdout_logfile=%(here)s/a_%(process_num)02d.log\nstdout_logfile_backups=2
stdout_logfile_maxbytes=1MB\nstderr_logfile=/dev/stderr\n[eventlistener:b]\n[inet_http_server]\npassword=${SECRET}`);
    expect(children.a).toMatchObject({
      command: ["a", "${NONE}"],
      replicas: 3,
      user: "www",
      ready: { after: "2s" },
    });
    expect(children.a.logs).toEqual({ max_size: "1MB", max_files: 3 });
    expect(program("command=a").children.a.logs).toEqual({ max_size: "50MB", max_files: 11 });
    for (const part of ["${NONE} is not set", "stderr_logfile is", "[eventlistener:b]", "[inet_http_server]"])
      expect(notes).toContain(part);
  });

  test("supervisord starts by priority, then by name, with what it includes", () => {
    const { children } = imported({
      "main.ini":
        "[DEFAULT]\ncommand=a\n[include]\nfiles=%(here)s/*/[a-c].ini\n  none.ini\n[program:z]\npriority=1\n[program:y]",
      "d/b.ini": "[program:b]\ndirectory=%(here)s",
      "d/x.ini": "[program:x]",
    });
    expect(Object.keys(children)).toEqual(["z", "b", "y"]);
    expect(children.b.cwd).toBe("/here/d");
  });

  test("only *, ? and [ ] are special in what supervisord includes, and not in its own folder's name", () => {
    const { children } = imported({
      "[app]/main.ini": "[DEFAULT]\ncommand=a\n[include]\nfiles=(on)/*.ini ../[!x].ini {c,d}.ini",
      "[app]/(on)/a.ini": "[program:a]",
      "[app]/(on)/.hidden.ini": "[program:hidden]",
      "[app]/c.ini": "[program:c]",
      "b.ini": "[program:b]",
      "x.ini": "[program:x]",
    });
    expect(Object.keys(children)).toEqual(["a", "b"]);
  });

  test("a Procfile counts its ports from the shell's, and a name in .env that is expanded is noted", () => {
    const files = { Procfile: "release: a\nweb: b", ".env": "A=$KEY\nB=pa$$KEY" };
    const { children, notes } = imported(files, { PORT: "3000", KEY: SECRET });
    expect(children.web).toMatchObject({ port: 3100, env: { PS: "web.1" }, stop: { timeout: "5s" } });
    expect(notes).toMatch(/^A: names another variable/m);
  });

  test("process-compose's probes act as they did", () => {
    const probe = (command) => `{exec: {command: ${command}}, initial_delay_seconds: 30}`;
    const { children, notes } = compose(`processes:
      plain: {command: a, liveness_probe: ${probe("alive")}}
      both: {command: a, liveness_probe: ${probe("alive")}, readiness_probe: ${probe("ready")}}
      daemon: {command: a, is_daemon: true, liveness_probe: ${probe("alive")}}`);
    const defaults = { interval: "10s", timeout: "1s", failures: 3 };
    expect(Object.values(children).map(({ ready, health }) => [ready, health])).toEqual([
      [undefined, undefined],
      [
        { command: "ready", delay: "30s", timeout: "51s" },
        { command: "ready", ...defaults },
      ],
      [undefined, { command: "alive", delay: "30s", ...defaults }],
    ]);
    expect(notes).toContain("plain, both: liveness_probe is left out");
  });

  test.for([
    ["CRON_TZ=Asia/Tokyo 0 3 */2 * 1", { schedule: "0 3 1-31/2 * 1", timezone: "Asia/Tokyo" }],
    ["0 3 * * 1/2", { schedule: "0 3 * * 1-6/2" }],
    ["@every 2h", { schedule: "0 */2 * * *" }],
    ["@weekly", { schedule: "@weekly" }],
  ])("process-compose's %j is %j", ([cron, job]) => {
    expect(compose(`processes: {a: {command: a, schedule: {cron: "${cron}"}}}`).jobs.a).toMatchObject(job);
  });

  test("process-compose's variables, templates and schedules", () => {
    const { children, jobs, notes } = compose(
      `processes:
        a: {command: "a '$KEY' $$B", environment: ["C=$NONE", "D=$\${E}"], working_dir: "\${DIR:-sub}"}
        b: {command: "b {{if .X}}x{{end}}"}
        c: {extends: a, depends_on: {b: {condition: process_started}}, environment: [C=c], colour: red}
        d: {entrypoint: [d, e], schedule: {interval: 15m}}`,
      { KEY: SECRET },
    );
    expect(children.a).toMatchObject({ command: ["bash", "-c", "a '${KEY}' $B"], cwd: "${DIR:-/here/sub}" });
    expect([children.a.env, children.c.env.C]).toEqual([{ C: "${NONE:-}", D: "$${E}" }, "c"]);
    expect([children.b.enabled, children.c.depends_on]).toEqual([false, undefined]);
    expect(jobs.d).toMatchObject({ command: ["d", "e"], schedule: "*/15 * * * *" });
    for (const part of ["b: command holds a template", "c: depends_on b is", "c: colour is"])
      expect(notes).toContain(part);
  });
});
