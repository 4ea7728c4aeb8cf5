import { spawnSync } from "node:child_process";
import { beforeEach, expect, test } from "vitest";
import { replacingShellCommand, shellCommand } from "./shell.ts";

beforeEach((context) => context.skip(process.platform === "win32", "it needs a POSIX shell"));

function run([program, ...args]) {
  const { stdout, status, pid } = spawnSync(program, args, {
    encoding: "utf8",
    env: { PATH: process.env.PATH, WORD: "a  b" },
  });
  return { stdout, status, pid };
}

test("plain words need no shell", () => {
  expect(shellCommand(" redis-server --port=6400  ./café.conf\n")).toEqual([
    "redis-server",
    "--port=6400",
    "./café.conf",
  ]);
});

test.each([`sh -c 'echo $$'`, `A="x y" B=\${WORD} sh -c 'echo $$; :' 2>&1`, `sh -c "echo \\$\\$" $WORD`])(
  "%s becomes the program itself",
  (script) => {
    const { stdout, pid } = run(shellCommand(script));
    expect(shellCommand(script)[2]).toContain("exec ");
    expect(stdout).toBe(`${pid}\n`);
  },
);

test.each([
  "echo one; echo two",
  "echo one && echo two",
  "echo one | tr o 0",
  "echo one\necho two",
  "echo $(echo a; echo b) `echo c`",
  'echo "$(echo "a;b")"; echo c',
  "echo a # it's a comment",
  `echo "it's"; echo 'a"b'`,
  "A=1",
  "A='1 2' printenv A",
  "A=$WORD printenv A",
  "exit 3",
  "cd /",
  ": nothing",
  "! false",
  'printf %s, $WORD "$WORD" ~nobody/x \\; {a,b}',
  "for x in 1 2; do echo $x; done",
])("%j does what the shell would", (script) => {
  const { pid: _, ...expected } = run(["/bin/sh", "-c", script]);
  expect(run(shellCommand(script))).toMatchObject(expected);
});

test.each([`cd / && sh -c 'echo $$'`, `A=1; false || true\nB="a;b" sh -c 'echo $$' \${A}`])(
  "the last command of %j can take the shell's place",
  (script) => {
    const { stdout, pid } = run(replacingShellCommand(script));
    expect(stdout).toBe(`${pid}\n`);
  },
);

test.each([
  "false && printenv WORD",
  "false && echo a || printenv WORD",
  "printenv WORD; printenv WORD | tr a b",
  "printenv WORD;",
  "true; A=1",
  "true; exit 3",
  "trap 'echo bye' EXIT; printenv WORD",
  "for x in 1 2; do printenv WORD; done",
  "if true; then printenv WORD\nfi",
  "cat <<END\nprintenv\nEND",
  "true; printenv \\\n WORD",
  "printenv WORD # a; b",
])("%j does what the shell would, also where its last command is to replace it", (script) => {
  const { pid: _, ...expected } = run(["/bin/sh", "-c", script]);
  expect(run(replacingShellCommand(script))).toMatchObject(expected);
});
