// npm run chaos -- [--seconds N] [--seed S] [--spare-services]
import { randomInt } from "node:crypto";
import { rmSync } from "node:fs";
import { parseArgs } from "node:util";
import { messageOf } from "../lib/errors.ts";
import { explain } from "./history.ts";
import { RedisServer } from "./redis-server.ts";
import { Sandbox } from "./sandbox.ts";
import { FIRST_VERSIONS, RARE_FAULTS_AFTER_MS } from "./scenario.ts";
import { SmallDisk } from "./small-disk.ts";
import { Trial, type TrialOptions } from "./trial.ts";

function readOptions(): TrialOptions {
  const { values } = parseArgs({
    options: { seconds: { type: "string" }, seed: { type: "string" }, "spare-services": { type: "boolean" } },
  });
  const whole = (name: "seconds" | "seed", usual: number): number => {
    const given = values[name] ?? String(usual);
    if (!/^\d{1,9}$/.test(given)) throw new Error(`--${name} must be a whole number, not "${given}"`);
    return Number(given);
  };
  if (process.platform !== "linux") throw new Error("The chaos run needs Linux");
  return {
    seconds: whole("seconds", 60),
    seed: whole("seed", randomInt(1_000_000)),
    spareServices: values["spare-services"] ?? false,
  };
}

/** On ports that are away from the usual ones and from the tests', and on others if those are taken. */
async function onFreePorts(start: (basePort: number) => Promise<void>): Promise<void> {
  for (let triesLeft = 5; ; triesLeft--) {
    try {
      return await start(10_000 + randomInt(100) * 20);
    } catch (error) {
      if (triesLeft === 0 || !/in use|taken/.test(messageOf(error))) throw error;
    }
  }
}

let options: TrialOptions;
try {
  options = readOptions();
} catch (error) {
  console.error(`${messageOf(error)}\nUsage: npm run chaos -- [--seconds N] [--seed S] [--spare-services]`);
  process.exit(2);
}

const sandbox = new Sandbox();
let redis: RedisServer | undefined;
let disk: SmallDisk | undefined;
let leaving: Promise<never> | undefined;
const leave = (code: number): Promise<never> =>
  (leaving ??= sandbox.clear().then(async () => {
    await redis?.close();
    disk?.unmount();
    if (code !== 1) rmSync(sandbox.folder, { recursive: true, force: true });
    process.exit(code);
  }));
for (const signal of ["SIGINT", "SIGTERM", "SIGHUP"]) process.on(signal, () => leave(130));
process.on("uncaughtException", (error) => {
  if (!leaving) console.error(error);
  void leave(1);
});

console.log(`Seed ${options.seed}, for ${options.seconds} s, in ${sandbox.folder}`);
const skipped: string[] = [];
if (RedisServer.isInstalled())
  await onFreePorts((basePort) => {
    // An instance leaves the last of its 20 ports unused.
    redis = new RedisServer(sandbox.path("redis"), basePort + 19);
    return redis.start();
  });
else skipped.push("Redis, because redis-server is not installed");
if (options.seconds * 1000 <= RARE_FAULTS_AFTER_MS)
  skipped.push("upgrades and the full disk, which begin after the first minute");
else {
  disk = SmallDisk.mount(sandbox.stateDir);
  if (!disk) skipped.push("the full disk, because mounting a tmpfs needs root");
}
const skips = skipped.map((what) => `SKIPPED: ${what}.\n`).join("");
process.stdout.write(skips);
sandbox.redisUrl = redis?.url;
sandbox.writeConfig(FIRST_VERSIONS);
await onFreePorts((basePort) => sandbox.heartwood("up", "-d", "--port", String(basePort)));
const trial = new Trial(sandbox, options, { redis, disk });
await trial.run();
await leaving;
console.log(`\n${trial.summary()}\n${skips}`);
if (trial.violations.length > 0) {
  console.log(explain(trial.violations, sandbox.ledger(), trial.observer.journal));
  console.log(
    `\nSeed ${options.seed}. The ledger, the journal and the state folder are kept in ${sandbox.folder}`,
  );
} else console.log(`Seed ${options.seed}: every promise held, and \`down\` left nothing.`);
await leave(trial.violations.length > 0 ? 1 : 0);
