import { afterEach, expect, test, vi } from "vitest";
import { loadText } from "../../test/support/config.ts";
import { variablesFromShell } from "./shell-variables.ts";

afterEach(() => vi.unstubAllEnvs());

const config = (count, wait, size, flag, port) => `
env_file: .env
env: {WAIT: "\${SECONDS_IN_FILE}s"}
logs:
  max_size: ${size}
children:
  group:
    children:
      a: &a
        command: [x, "\${COUNT}"]
        env: {OWN: 8080}
        replicas: ${count}
        port: ${port}
        heartbeat: ${flag}
        stop: {timeout: "${wait}"}
        restart: {fatal_exit_codes: [1, "${count}"], backoff_base: "${count}"}
      b: *a
  server: {command: x, listen: ["0.0.0.0:${count}"]}
worker_pools:
  p: {exec: x, max_workers: "${count}"}
`;

test("numbers, durations, sizes and flags are filled in from the shell, the env files and env", () => {
  vi.stubEnv("COUNT", " 3 ");
  const files = { ".env": "SECONDS_IN_FILE=7\nFLAG=yes" };
  const filled = loadText(config("${COUNT}", "${WAIT}", "${UNSET:-2}MB", "${FLAG}", "${OWN}"), files);
  expect(filled.root.children[0].children[1]).toMatchObject({ replicas: 3, command: ["x", "${COUNT}"] });
  expect(filled).toEqual(loadText(config(3, "7s", "2MB", true, 8080), files));
});

test("an error names the variable and its line, and never a value", () => {
  for (const [name, value] of Object.entries({
    WORD: "hunter2",
    HIGH: "4747",
    LOW: "3131",
    AGAIN: "${HIGH}",
  }))
    vi.stubEnv(name, value);
  const lines = loadText(`children:
  a:
    command: x
    replicas: \${WORD}
    port: \${NOT_SET}
    enabled: \${AGAIN}
    stop: {timeout: "\${OPEN"}
    heartbeat: {interval: "\${HIGH}ms", timeout: "\${LOW}ms"}
worker_pools:
  p: {exec: x, min_workers: "\${MIN:-99}", max_workers: "\${MAX:-77}"}
`);
  const server = { command: "x", listen: "${HIGH}" };
  lines.push(...loadText(JSON.stringify({ children: { a: server, b: server } })));
  expect(lines).toEqual([
    expect.stringMatching(/^4:5: children\.a\.replicas must be a whole number .* filled in from \$\{WORD\}/),
    expect.stringMatching(/^5:5: children\.a\.port cannot be filled in: \$\{NOT_SET\} is not set/),
    expect.stringMatching(/^6:5: children\.a\.enabled must be true or false .*\$\{AGAIN\}/),
    expect.stringMatching(/^7:12: children\.a\.stop\.timeout has a \$\{ that is neither/),
    expect.stringMatching(/^8:17: children\.a\.heartbeat\.interval must be shorter than the timeout/),
    expect.stringMatching(/^10:16: worker_pools\.p\.min_workers must not be more than max_workers/),
    expect.stringMatching(/children\.b\.listen overlaps an address that a /),
  ]);
  expect(lines.join("\n")).not.toMatch(/hunter2|47|31|3\.1|77/);
});

test("`port: ${PORT}` is taken from the shell, although the child's own PORT is not", () => {
  const taken = (keys) => variablesFromShell({ children: { a: keys } }, "/", { PORT: "80" });
  expect(taken({ port: "${PORT}" })).toEqual(["PORT"]);
  expect(taken({ port: 80, command: ["x", "${PORT}"], env: { URL: "${PORT}" } })).toEqual([]);
});
