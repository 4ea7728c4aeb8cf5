// npm run chaos -- [--seconds N] [--seed S] [--spare-services]
import { randomInt } from "node:crypto";
import { rmSync } from "node:fs";
import { parseArgs } from "node:util";
import { messageOf } from "../lib/errors.ts";
import { explain } from "./history.ts";
import { Sandbox } from "./sandbox.ts";
import { configOf, FIRST_VERSIONS } from "./scenario.ts";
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
async function up(sandbox: Sandbox): Promise<void> {
  sandbox.write("heartwood.yaml", JSON.stringify(configOf(FIRST_VERSIONS)));
  for (let triesLeft = 5; ; triesLeft--) {
    try {
      return await sandbox.heartwood("up", "-d", "--port", String(10_000 + randomInt(100) * 20));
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
let leaving: Promise<never> | undefined;
const leave = (code: number): Promise<never> =>
  (leaving ??= sandbox.clear().then(() => {
    if (code !== 1) rmSync(sandbox.folder, { recursive: true, force: true });
    process.exit(code);
  }));
for (const signal of ["SIGINT", "SIGTERM", "SIGHUP"]) process.on(signal, () => leave(130));
process.on("uncaughtException", (error) => {
  if (!leaving) console.error(error);
  void leave(1);
});

console.log(`Seed ${options.seed}, for ${options.seconds} s, in ${sandbox.folder}`);
await up(sandbox);
const trial = new Trial(sandbox, options);
await trial.run();
await leaving;
console.log(`\n${trial.summary()}\n`);
if (trial.violations.length > 0) {
  console.log(explain(trial.violations, sandbox.ledger(), trial.observer.journal));
  console.log(
    `\nSeed ${options.seed}. The ledger, the journal and the state folder are kept in ${sandbox.folder}`,
  );
} else console.log(`Seed ${options.seed}: every promise held, and \`down\` left nothing.`);
await leave(trial.violations.length > 0 ? 1 : 0);
