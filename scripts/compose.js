// Makes the secrets that deploy/compose.yaml needs, if they are missing, and runs Compose on it.
// The arguments are Compose's own; with none it builds and brings everything up.
import { spawnSync } from "node:child_process";
import { randomBytes } from "node:crypto";
import { chmodSync, existsSync, mkdirSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { fileURLToPath } from "node:url";

const deploy = fileURLToPath(new URL("../deploy", import.meta.url));
const secrets = join(deploy, "secrets");

// Compose mounts a secret with its mode, and a container's user is not ours. So the folder guards them.
mkdirSync(secrets, { recursive: true, mode: 0o700 });
/** Returns the file's content. */
function ensure(name, content = randomBytes(32).toString("base64url")) {
  const file = join(secrets, name);
  if (!existsSync(file)) {
    writeFileSync(file, content, { flag: "wx" });
    chmodSync(file, 0o644);
    console.error(`Made ${file}`);
  }
  return readFileSync(file, "utf8");
}
ensure("token");
ensure("grafana-password");
const redisPassword = ensure("redis-password").trim();
ensure("redis.conf", `requirepass ${redisPassword}\n`);
ensure("redis.env", `REDIS_PASSWORD=${redisPassword}\n`);

const compose = [["docker", "compose"], ["docker-compose"]].find(
  ([program, ...args]) => spawnSync(program, [...args, "version"]).status === 0,
);
if (!compose) {
  console.error("This needs Docker with Compose: neither `docker compose` nor `docker-compose` runs here.");
  process.exit(1);
}
const [program, ...prefix] = compose;
const args = process.argv.length > 2 ? process.argv.slice(2) : ["up", "--build"];
// Compose gets a Ctrl-C from the terminal too, and takes a while to stop the containers.
process.on("SIGINT", () => {});
const file = join(deploy, "compose.yaml");
process.exit(spawnSync(program, [...prefix, "--file", file, ...args], { stdio: "inherit" }).status ?? 1);
