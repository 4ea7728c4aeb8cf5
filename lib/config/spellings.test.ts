// A config as people write it gives the same result, or a message that names the cause.
import { expect, test } from "vitest";
import { loadText } from "../../test/support/config.ts";

const child = (lines) => `children:\n  a:\n    command: x\n    ${lines}\n`;

test.for([
  [
    "stop: {timeout: 90}",
    "stop: {timeout: 1min 30 Seconds}",
    "stop: {timeout: '90'}",
    "stop: {timeout: 1.5 minutes}",
  ],
  ["stop: {timeout: 500ms}", "stop: {timeout: .5}", "stop: {timeout: 0.50s}"],
  ["stop: {signal: SIGINT}", "stop: {signal: int}", "stop: {signal: 2}"],
  ["logs: {max_size: 1048576}", "logs: {max_size: 1 MiB}", "logs: {max_size: 1m}"],
  ["enabled: false", "enabled: No", "enabled: 'OFF'", "enabled: FALSE"],
  ["priority: above_normal", "priority: Above-Normal"],
  ["limits: agent_loops", "limits: Agent-Loops"],
  ["", "limits: None", "depends_on:\n      # - b", "env_file:", "env:", "watch: []"],
  ["env: {A: '1.10', B: 'True', 'NULL': '007'}", "env: {A: 1.10, B: True, NULL: 007}"],
  ["cwd: C:\\new\\tools", "cwd: 'C:\\new\\tools'", 'cwd: "C:\\\\new\\\\tools"'],
  ["cwd: mes données", "cwd: 'mes données'   # a note", "cwd: >-\n      mes\n      données"],
])("%j has other spellings", ([plain, ...others]) => {
  const wanted = loadText(child(plain));
  expect(wanted.root).toBeDefined();
  for (const other of others) expect(loadText(child(other)), other).toEqual(wanted);
});

test.for([
  ['cwd: "C:\\new\\tools"', "4:10", "looks like a Windows path"],
  ['cwd: "C:\\Users\\secret"', "4:13", "use single quotes"],
  ["owner: “secret”", "4:12", "curly quotes"],
  ["owner: a\u00a0secret", "4:12", "no-break space"],
  ["\u200bcwd: x", "4:5", "zero-width"],
  ["owner: echo secret: b", "4:12", 'a value that holds ": " must be quoted'],
  ['owner: "secret" --flag', "4:21", "put the other kind of quote around it all"],
  ["watch: [a, ${secret}]", "4:17", "a value that holds ${VAR} must be quoted"],
  ["env: {A: ${secret}}", "4:15", "a value that holds ${VAR} must be quoted"],
  ["owner: */5 * * * *", "4:16", "begins with ! or * must be quoted"],
  ["owner: * * * * *", "4:12", "begins with ! or * must be quoted"],
  ["<<: secret", "4:9", "<< takes a map"],
  ["env: [A=secret]", "4:5", "and not a list"],
  ["cwd: ~/app", "4:5", "write ${HOME}"],
  ["logs: {file: ~/a.log}", "4:12", "write the folder in full"],
  ["watch: true", "4:5", "must be a path"],
  ["restart: on-failure", "4:5", "did you mean transient?"],
  ["restart: always", "4:5", "did you mean permanent?"],
  ["stdin: opne", "4:5", "did you mean open?"],
  ["environment: {A: b}", "4:5", "did you mean env?"],
  ["instances: 2", "4:5", "did you mean replicas?"],
  ["Depends-On: []", "4:5", "did you mean depends_on?"],
  ["tty: {cols: 80}", "4:11", "did you mean columns?"],
  ["hooks: {pre_start: a}", "4:13", "did you mean before_start?"],
  ["pidFile: a", "4:5", "did you mean pid_file?"],
])("%j is refused at %s: %s", ([line, place, cause]) => {
  const lines = loadText(child(line));
  expect(lines).toEqual([expect.stringContaining(cause)]);
  expect(lines[0].split(": ")[0]).toBe(place);
  expect(lines[0]).not.toContain("secret");
});

test.for([
  [Buffer.from(child("cwd: café"), "latin1"), /^4:13: .*save it as UTF-8/],
  [Buffer.concat([Buffer.from(child("")), Buffer.from("jobs:", "utf16le")]), /^5:2: .*PowerShell/],
  [Buffer.from(child(""), "utf16le"), /^1:2: .*UTF-16 does with no byte-order mark/],
])("a file in another encoding is refused at the place", ([bytes, message]) => {
  expect(loadText(bytes)).toEqual([expect.stringMatching(message)]);
});

test("an env_file may be UTF-16 with CRLF, and have spaces and accents in its name", () => {
  const files = { "mes clés.env": Buffer.from("\ufeff# keys\r\nexport KEY='é'\r\n", "utf16le") };
  expect(loadText(child("env_file: mes clés.env\n    cwd: ${KEY}"), files).root).toBeDefined();
});
