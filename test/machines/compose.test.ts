// There may be no Docker engine, so this plays its part: each service of the compose file gets a host of
// its name with its volumes and secrets mounted, and runs its own command with its own environment.
import { cpSync, mkdirSync, readFileSync, statSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { SERVICE_NAMES } from "../../lib/instance/endpoints.ts";
import { makeHosts } from "../support/hosts.ts";
import { kill } from "../support/processes.ts";
import { needProgram } from "../support/programs.ts";
import { CLI, Project, ROOT } from "../support/project.ts";
import { until } from "../support/until.ts";

/** These are empty in a container, and every mount that matters here is under one. */
const EMPTY = ["/run", "/srv", "/var/lib"];
const RUN = [...SERVICE_NAMES, "redis", "prometheus"];

/** What the Dockerfile's last stage gives a container. */
function imageOf(dockerfile) {
  const stage = dockerfile.split(/^FROM /m).at(-1);
  const value = (instruction) => new RegExp(`^${instruction} (.*)$`, "m").exec(stage)[1];
  const env = Object.fromEntries([value("ENV").split("=")]);
  return { user: value("USER"), cwd: value("WORKDIR"), entrypoint: JSON.parse(value("ENTRYPOINT")), env };
}

test("the compose file is valid, and its services work together as it runs them", {
  timeout: 240_000,
}, async (context) => {
  for (const program of ["docker-compose", "redis-server", "prometheus", "wget"])
    needProgram(context, program);
  const hosts = await makeHosts(context, RUN);
  const project = await Project.create();
  for (const path of ["deploy", "scripts/compose.js", "package.json"])
    cpSync(join(ROOT, path), project.path(path), {
      recursive: true,
      filter: (file) => !file.endsWith("/secrets"),
    });
  project.write("bin/heartwood", `#!/bin/sh\nexec "${process.execPath}" "${CLI}" "$@"\n`);

  const devCompose = async () => {
    const args = ["run", "--silent", "dev:compose", "--", "config", "--format", "json"];
    const { code, stdout, stderr } = await project.spawnProgram("npm", args, {
      env: { ...project.env, npm_config_update_notifier: "false" },
    }).done;
    expect(code, stderr).toBe(0);
    return { ...JSON.parse(stdout), token: project.read("deploy/secrets/token") };
  };
  const { services, secrets, token } = await devCompose();
  expect((await devCompose()).token).toBe(token);
  expect(statSync(project.path("deploy/secrets")).mode & 0o077).toBe(0);
  expect(Object.keys(services).sort()).toEqual([...RUN, "grafana"].sort());
  for (const { ports = [], volumes, healthcheck } of Object.values(services)) {
    expect(ports.filter(({ host_ip }) => host_ip !== "127.0.0.1")).toEqual([]);
    for (const { type, source } of volumes) if (type === "bind") statSync(source);
    expect(healthcheck.test[0]).toBe("CMD");
  }

  const image = imageOf(
    readFileSync(join(services.gateway.build.context, services.gateway.build.dockerfile), "utf8"),
  );
  expect(image.user).not.toMatch(/^(root|0)$/);
  const exec = (name, [program, ...args]) => {
    const isOurs = SERVICE_NAMES.includes(name);
    const { PATH, TEST_FOLDER, HOME } = project.env;
    const env = {
      PATH: `${project.path("bin")}:${PATH}`,
      TEST_FOLDER,
      HOME,
      SHELL: "/bin/sh",
      ...(isOurs && image.env),
      ...services[name].environment,
    };
    return project.spawnProgram(...hosts[name].command(program, args, isOurs ? image.cwd : "/var/lib"), {
      env,
    });
  };
  const start = (name) => {
    const entrypoint = { redis: [], prometheus: ["prometheus"] }[name] ?? image.entrypoint;
    // As pid 1, where a signal that a process does not handle is ignored.
    const alone = ["unshare", "--pid", "--fork", "--mount-proc", "--kill-child"];
    return exec(name, [...alone, ...entrypoint, ...services[name].command]);
  };
  for (const name of RUN) {
    const volumes = services[name].volumes.map(({ type, source, target }) => {
      if (type === "bind") return [source, target];
      mkdirSync(project.path(`volumes/${source}`), { recursive: true });
      return [project.path(`volumes/${source}`), target];
    });
    const files = (services[name].secrets ?? []).map(({ source }) => [
      secrets[source].file,
      `/run/secrets/${source}`,
    ]);
    const mounts = [...volumes, ...files].filter(([, target]) =>
      EMPTY.some((top) => target.startsWith(`${top}/`)),
    );
    for (const top of EMPTY) hosts[name].exec("mount", "--no-mtab", "-t", "tmpfs", "tmpfs", top);
    hosts[name].exec("mkdir", "-p", image.cwd, "/run/secrets");
    // In the image this link is at the root.
    hosts[name].exec("cp", "-a", project.path("node_modules"), "/srv");
    for (const [source, target] of mounts) {
      hosts[name].exec(...(statSync(source).isFile() ? ["touch"] : ["mkdir", "-p"]), target);
      hosts[name].exec("mount", "--no-mtab", "--bind", source, target);
    }
  }

  const isHealthy = async (name) =>
    (await exec(name, services[name].healthcheck.test.slice(1)).done).code === 0;
  expect(await isHealthy("gateway")).toBe(false);
  const running = Object.fromEntries(RUN.toReversed().map((name) => [name, start(name)]));
  for (const name of RUN) {
    await until(`${name} is healthy`, async () => {
      if (await isHealthy(name)) return true;
      throw new Error(running[name].stdout + running[name].stderr);
    });
  }
  await until("the example's task has gone through Redis", () =>
    /\d hashes to [\da-f]{64}/.test(running.supervisor.stdout),
  );
  expect(hosts.redis.exec("redis-cli", "dbsize")).toContain("NOAUTH");
  const login = ["--no-auth-warning", "-a", project.read("deploy/secrets/redis-password")];
  expect(Number(hosts.redis.exec("redis-cli", ...login, "dbsize"))).toBeGreaterThan(0);
  const heartwood = async (...args) => (await exec("supervisor", ["heartwood", ...args]).done).stdout;
  // A service that answers its own health check may have yet to be reached by the supervisor.
  await until("the supervisor has reached all the others", async () => {
    expect((await heartwood("status", "system")).match(/system\/\S+ +running/g)).toHaveLength(5);
    return true;
  });

  // The local socket is the gateway's, and a child finds it in the volume that they share.
  const dial = 'require("net").connect(process.env.HEARTWOOD_SOCKET, () => console.log("socket is open"))';
  await heartwood("add", "caller", "--", process.execPath, "-e", dial);
  await until("a child reaches the socket", () =>
    /caller.*\| socket is open/.test(running.supervisor.stdout),
  );
  const call = [
    "--header",
    `authorization: Bearer ${(await heartwood("token")).trim()}`,
    "--header",
    "content-type: application/json",
  ];
  const url = "http://127.0.0.1:7700/heartwood.pool.v1.PoolService/ListPools";
  expect(hosts.gateway.exec("wget", "--no-proxy", "-qO-", ...call, "--post-data", "{}", url)).toContain(
    "hashes",
  );

  await until("Prometheus scrapes all five", () => {
    const answer = hosts.prometheus.exec(
      "wget",
      "--no-proxy",
      "-qO-",
      "http://127.0.0.1:9090/api/v1/query?query=heartwood_build_info",
    );
    return JSON.parse(answer).data.result.length === 5;
  });

  for (const name of RUN) {
    const { pid } = running[name].child;
    kill(Number(readFileSync(`/proc/${pid}/task/${pid}/children`, "utf8")), "SIGTERM");
    expect((await running[name].done).code, name).toBe(0);
  }
  expect(running.supervisor.stdout).toContain("Everything has stopped.");
});
