import { expect, test } from "vitest";
import { loadText as load } from "../../test/support/config.ts";

const child = (keys) => `children:\n  a: {command: x, ${keys}}`;

test("a bare child gets the documented defaults", () => {
  expect(load("children: {a: {command: x}}").root).toMatchObject({
    strategy: "one_for_one",
    budget: null,
    children: [
      {
        restart: {
          policy: "permanent",
          maxRestarts: 5,
          windowMs: 300_000,
          backoffBase: 2,
          maxBackoffMs: 300_000,
          recoveryTimeoutMs: 60_000,
        },
        stop: { signal: "SIGTERM", timeoutMs: 10_000, target: "main" },
        logs: { maxSizeBytes: 10 * 1024 ** 2, maxFiles: 5 },
        heartbeat: null,
        stdin: "closed",
        loginEnv: "path",
      },
    ],
  });
});

test("a named strategy gives a supervisor its type and budget, and its own keys win", () => {
  const { root } = load(`
supervision: {strategies: {agent: {type: rest_for_one, max_restarts: 3, time_window: 2m}}}
children:
  a: {strategy: agent, children: {}}
  b: {strategy: agent, max_restarts: 9, children: {}}
  c: {strategy: One-For-All, children: {}}`);
  expect(
    root.children.map(({ strategy, budget }) => [strategy, budget.maxRestarts, budget.windowMs]),
  ).toEqual([
    ["rest_for_one", 3, 120_000],
    ["rest_for_one", 9, 120_000],
    ["one_for_all", 5, 60_000],
  ]);
});

test.each([
  ["true", { intervalMs: 10_000, timeoutMs: 30_000 }],
  ["{timeout: 3s}", { intervalMs: 1000, timeoutMs: 3000 }],
  ["{interval: 1m}", { intervalMs: 60_000, timeoutMs: 180_000 }],
  ["false", null],
])("heartbeat: %s", (written, heartbeat) => {
  expect(load(child(`heartbeat: ${written}`)).root.children[0].heartbeat).toEqual(heartbeat);
});

test("a file gives the same config however it was saved, and with anchors", () => {
  const text = "children:\n  a:\n    command: [échos, 1.10, 007, True, 1e3]\n    stop: {timeout: 1m30s}\n";
  const plain = load(text);
  expect(plain.root.children[0]).toMatchObject({
    command: ["échos", "1.10", "007", "True", "1e3"],
    stop: { timeoutMs: 90_000 },
  });
  const utf16 = Buffer.from(`\ufeff${text}`, "utf16le");
  const anchored =
    "x-base: &base\n  stop: {timeout: 90}\nchildren:\n  a:\n    <<: *base\n    command: [échos, 1.10, 007, True, 1e3]\n";
  for (const variant of [
    `\ufeff${text}`,
    text.replaceAll("\n", "\r\n"),
    utf16,
    Buffer.from(utf16).swap16(),
    anchored,
  ])
    expect(load(variant)).toEqual(plain);
  expect(load(Buffer.from(text, "latin1"))).toEqual([expect.stringContaining("save it as UTF-8")]);
});

test("all mistakes of form are reported at once, each with its line and column", () => {
  expect(
    load(
      "children:\n  a:\n    comand: x\n    stop: {timeout: soon}\n  2b: {command: x}\nrestart: sometimes\n",
    ),
  ).toEqual([
    "3:5: children.a.comand is not a known key; did you mean command?",
    expect.stringMatching(/^4:12: children\.a\.stop\.timeout must be a duration/),
    expect.stringMatching(/^5:3: children\.2b is not a valid name/),
    "6:1: restart must be one of permanent, transient, temporary",
  ]);
});

test.each([
  ["children: {a: {command: x}, a: {command: y}}", "a is written twice; the first is on line 1"],
  ["children:\n  a:\n\tcommand: x\n  b: {}", "3:1: this is not valid YAML: this line is indented with a tab"],
  [
    "children:\n  a:\n    cwd:\u00a0x\n    command: x",
    "3:1: this is not valid YAML: this line has a no-break space",
  ],
  ["# nothing\n", "the config is empty"],
  ["env:\n  A: !secret", "2:6: this is not valid YAML: a value that begins with ! or * must be quoted"],
  ["env:\n  A: *secret", "2:6: this is not valid YAML: a value that begins with ! or * must be quoted"],
  [child('logs: {file: "${DIR}/a.log"}'), "cannot hold a ${VAR}"],
  [child("logs: {file: /dev/stdout}"), "cannot be Heartwood's own output"],
  ["children: {a: {children: {}, restart: {fatal_exit_codes: 1}}}", "has no exit code"],
  ["- a list", "must be a map"],
  ["children: &c {a: {children: *c}}", "1:29: this alias is inside the anchor that it names"],
  ["children: {a: }", "children.a needs `command`"],
  ["children: {system: {command: x}}", "is a reserved name"],
  ["children: {a: {command: x}, A: {command: x}}", "only in letter case"],
  ["children: {a: {command: x, children: {}}}", "children.a.command belongs to a program"],
  ["children: {a: {strategy: one_for_al, children: {}}}", "did you mean one_for_all?"],
  [
    "children: {a: {command: x, depends_on: b}, b: {command: x}}",
    'depends_on[0] "b" is neither an earlier sibling',
  ],
  ["children: {g: {children: {a: {command: x, depends_on: g}}}}", '"g" is neither'],
  [child("max_restarts: 3"), "belongs under `restart`"],
  [child("ready: {tcp: 1, log: up}"), "children.a.ready.log cannot go with tcp"],
  [child("ready: {log: '('}"), "must be a valid regular expression"],
  [child("ready: exit, health: {tcp: 1}"), "does not apply to a set-up step"],
  [child("heartbeat: {interval: 5, timeout: 5}"), "must be shorter than the timeout"],
  [child("replicas: 2, pid_file: a.pid"), "would be shared by the replicas"],
  [child("replace: start_first, pid_file: a.pid"), "would be shared by the old run and the new"],
  [child("replace: start_first, stop: {command: docker stop a}"), "could stop the new run"],
  [child("replace: start_first, ready: {http: 'http://localhost:1'}"), "would be answered by the old run"],
  [child("replace: start_first, ready: exit"), "replace does not apply to a set-up step"],
  [child("replace: start_first, stdin: attach"), "replace does not apply with `stdin: attach`"],
  [child("tty: true, pid_file: a.pid"), "pid_file cannot go with `tty`"],
  [child("max_clients: 2"), "applies only with `stdin: attach`"],
  [child("stdin: attach, max_clients: 2, replicas: 2"), "cannot go with `max_clients`"],
  [child("replicas: 3, port: 65534"), "too few ports"],
  [child("stop: {signal: SIGNOPE}"), "must be a signal"],
  [child("watch: ['*.js']"), "not patterns"],
  [child("env: {A: }"), "children.a.env.A has no value"],
  [child('cwd: "${HOME"'), "neither ${NAME} nor"],
  [
    child('cwd: "${SURELY_NOT_SET}"'),
    "2:19: children.a.cwd cannot be filled in: ${SURELY_NOT_SET} is not set",
  ],
  [`env: {A: "\${SURELY_NOT_SET}"}\n${child("")}`, "1:7: env.A cannot be filled in"],
  ["state_dir: ${HOME}/state", "state_dir cannot hold a ${VAR}"],
  [child("stdin: '${STDIN:-open}'"), "a ${VAR} is not filled in here"],
  [child("max_memory_restart: 1G"), "did you mean limits?"],
  ["apps: [{script: a.js}]", "`heartwood import` translates"],
  [
    child("rest: {exit_codes: [75, 429]}"),
    "rest.exit_codes has 429, but exit codes on this system end at 255",
  ],
  [child("env_file: absent.env"), "env_file absent.env cannot be read: it does not exist"],
  ['jobs:\n  a: {command: x, schedule: "61 * * * *"}', "jobs.a.schedule is not a valid cron line"],
  ['jobs:\n  a: {command: x, schedule: "* * *"}', "must be a cron line of 5 fields"],
  ['jobs:\n  a: {command: x, schedule: "0 0 31 2 *"}', "jobs.a.schedule is never due"],
  ['jobs:\n  a: {schedule: "0 0 * * *", timezone: Europe/Pariss}', "jobs.a.timezone must be a time zone"],
  ["jobs:\n  a: {command: x, grace: 1m}", "jobs.a.grace has no effect without `schedule`"],
  ["jobs:\n  a: {task: {pool: p}}", "jobs.a.task needs both pool and name"],
  [
    "worker_pools: {text: }\njobs:\n  a: {task: {pool: txet, name: n}}",
    "is not in worker_pools; did you mean text?",
  ],
  ["worker_pools: {p: }\njobs:\n  a: {command: x, task: {pool: p, name: n}}", "task cannot go with command"],
  [
    "worker_pools: {p: }\njobs:\n  a: {cwd: x, task: {pool: p, name: n}}",
    "cwd has no effect on a job that submits",
  ],
  ["worker_pools: {p: }\njobs:\n  a: {overlap: skip, task: {pool: p, name: n}}", "`max_per_group: 1`"],
  ["worker_pools: {p: }\njobs:\n  a: {task: {pool: p, name: n, data: [.inf]}}", "a value that JSON can hold"],
  [
    "worker_pools:\n  p: {module: a.mjs, python: python3}",
    "python applies only to a pool whose `module` is a Python",
  ],
  ["worker_pools:\n  p: {module: a.py, python: '${NOT_SET_ANYWHERE}'}", "p.python cannot be filled in"],
  ["jobs:\n  a: {cwd: x}", "jobs.a.cwd has no effect: with no command"],
  ['jobs:\n  a: {command: ["${NOT_SET_ANYWHERE}"]}', "cannot be filled in"],
  [child("limits: agent_loop"), "did you mean agent_loops?"],
  ["api: {bind: 0.0.0.0}", "set `tls` beside it, or `insecure: true`"],
  ["supervision: {root_supervisor: {time_window: 5}}", "has no effect without max_restarts"],
  ["worker_pools: {p: {module: a.js, exec: b}}", "cannot go with module"],
  ["worker_pools: {p: {module: a.js, min_workers: 3, max_workers: 2}}", "must not be more than max_workers"],
  ["worker_pools: {p: {module: a.js, max_concurrency: 3}}", "applies only to `pool_type: async`"],
  [child("limits: {max_cpu_percent: 50, cpu_window: 2h}"), "must be a duration from 1s to 1h:"],
  [child("stop: {timeout: 25d}"), "must be a duration from 0 to 24d:"],
])("%j is refused: %s", (text, message) => {
  expect(load(text)).toEqual([expect.stringContaining(message)]);
  expect(load(text)[0]).not.toContain("secret");
});

test("a variable that only a run can know is not asked for early", () => {
  expect(
    load(child('port: 80, cwd: "${PORT}/${HEARTWOOD_REPLICA}/${FROM_FILE}", env_file: a.env'), {
      "a.env": "FROM_FILE=1",
    }).root,
  ).toBeDefined();
  expect(load(`login_env: all\n${child('cwd: "${SURELY_NOT_SET}"')}`).root).toBeDefined();
  expect(load("children: {a: {command: 'echo ${SURELY_NOT_SET}'}}").root).toBeDefined();
});

test("an unset variable in a sink is reported at its line", () => {
  const config = "incidents:\n  sinks:\n    - webhook: http://127.0.0.1/\n      secret: ${NO_SUCH_SECRET}";
  expect(load(config)).toEqual([expect.stringMatching(/^4:7: incidents.sinks\[0\].secret .*NO_SUCH_SECRET/)]);
});

test("a task's data keeps YAML's types, but for a number that would be rounded", () => {
  const data = "{heat: 1.0, on: True, id: 1234567890123456789, text: '${HOME}'}";
  const { jobs } = load(`worker_pools: {p: }\njobs:\n  a: {task: {pool: p, name: 1.0, data: ${data}}}`);
  expect(jobs[0].task).toMatchObject({
    name: "1.0",
    json: '{"heat":1,"on":true,"id":"1234567890123456789","text":"${HOME}"}',
  });
});
