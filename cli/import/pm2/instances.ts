import { isIP } from "node:net";
import { availableParallelism } from "node:os";
import { hostAndPort } from "../../../lib/instance/endpoints.ts";
import type { Entry, Env } from "../draft.ts";
import type { Settings } from "../settings.ts";
import { type Command, withPrelude } from "../shell.ts";

export const INSTANCE_VARIABLE = "NODE_APP_INSTANCE";

interface Launch {
  readonly command: Command;
  readonly interpreter: string;
  readonly env: Env;
  /** Its PORT, and those of all the apps. */
  readonly port: number | undefined;
  readonly ports: readonly number[];
}

function countOf(app: Settings): number | undefined {
  const given = app.scalar(["instances"], "a whole number or max", (text) => {
    if (text.toLowerCase() === "max") return 0;
    return /^-?\d+$/.test(text) ? Number(text) : undefined;
  });
  if (given === undefined || given > 0) return given;
  const count = Math.max(1, availableParallelism() + given);
  app.note(`instances follows the number of cores, which makes ${count} on this machine`);
  return count;
}

/** The socket that takes the place of a cluster's shared port. Only Node.js is given it with no change to the program. */
function heldSocketOf(app: Settings, { interpreter, env, port, ports }: Launch): Entry | undefined {
  const isOwn = port !== undefined && ports.filter((other) => other === port).length === 1;
  if (!isOwn || !interpreter.endsWith("node") || process.platform === "win32") return undefined;
  const host = isIP(env.HOST ?? "") ? env.HOST : undefined;
  const where = host
    ? `at ${hostAndPort(host, port)}`
    : `on loopback. If other machines connect to it, write \`listen: 0.0.0.0:${port}\``;
  app.note(
    `cluster mode becomes \`listen\` and \`replace\`: the app must listen on PORT, which Heartwood holds ${where}`,
  );
  return { listen: host ? hostAndPort(host, port) : port, replace: "start_first" };
}

/** The keys that `instances` has a say in. */
export function withInstances(app: Settings, launch: Launch): Entry {
  const { command, interpreter, port, ports } = launch;
  const given = countOf(app);
  const count = given ?? 1;
  const mode = app.scalar(
    ["exec_mode"],
    "fork or cluster",
    (text) => /^(fork|cluster)(_mode)?$/i.exec(text)?.[1],
  );
  const isCluster = mode
    ? mode.toLowerCase() === "cluster"
    : given !== undefined && /(node|bun)$/.test(interpreter);
  const numbered = app.text("instance_var") ?? INSTANCE_VARIABLE;
  const stepped = app.text("increment_var");
  // One run that is not restarted is no server, and may become a job.
  const isServer = count > 1 || app.flag("autorestart") !== false;
  const held = isCluster && isServer && stepped !== "PORT" ? heldSocketOf(app, launch) : undefined;
  const env = Object.fromEntries(Object.entries(launch.env).filter(([name]) => !held || name !== "PORT"));
  const firsts = new Map([[numbered, 0]]);
  if (stepped) firsts.set(stepped, Number(app.fixed(stepped, env[stepped] ?? "")) || 0);
  const single = (): Entry => {
    const own = [...firsts].filter(([name]) => name !== INSTANCE_VARIABLE);
    return {
      command,
      ...held,
      env: { ...env, ...Object.fromEntries(own.map(([name, first]) => [name, String(first)])) },
    };
  };
  if (count === 1) return single();

  const hasOwnPorts = !held && port !== undefined && (isCluster || stepped === "PORT");
  if (isCluster && !held && stepped !== "PORT") {
    const unshared = "in cluster mode the instances shared their ports, and replicas do not";
    if (port === undefined) {
      const remedy =
        process.platform === "win32"
          ? "remove `replicas`"
          : "add `listen: THAT_PORT` and `replace: start_first`";
      app.note(`${unshared}. If it listens on one, ${remedy}`);
    } else if (ports.some((other) => other > port && other < port + count)) {
      app.note(
        `${unshared}. The ports after ${port} are other apps', so its ${count} instances become one process`,
      );
      return single();
    } else {
      app.note(
        `${unshared}. They get PORT ${port} to ${port + count - 1}; put a proxy before them to spread the load`,
      );
    }
  }
  if (hasOwnPorts) firsts.delete("PORT");
  const rest = Object.entries(env).filter(([name]) => !firsts.has(name) && !(hasOwnPorts && name === "PORT"));
  const keys = {
    replicas: count,
    ...held,
    port: hasOwnPorts ? port : undefined,
    env: Object.fromEntries(rest),
  };
  if (process.platform === "win32") {
    app.note(
      `${[...firsts.keys()].join(" and ")} cannot count the replicas here; HEARTWOOD_REPLICA does, from 1`,
    );
    return { command, ...keys };
  }
  const sums = [...firsts]
    .filter(([name]) => /^\w+$/.test(name))
    .map(([name, first]) => `${name}=$((HEARTWOOD_REPLICA ${first < 1 ? "-" : "+"} ${Math.abs(first - 1)}))`);
  return { command: withPrelude(`export ${sums.join(" ")}`, command), ...keys };
}
