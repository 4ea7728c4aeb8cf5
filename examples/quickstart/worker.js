// Sends heartbeats, and has the pool hash this folder's files to see which of them change.
import { readdir } from "node:fs/promises";
import { setTimeout as sleep } from "node:timers/promises";
import { supervised } from "heartwood";

const self = await supervised();
const known = new Map();

for (;;) {
  const files = (await readdir(".", { withFileTypes: true })).filter((entry) => entry.isFile());
  for (const { name } of files) {
    try {
      const { sha256 } = await self.tasks.run("hash", "sha256", { file: name });
      if (known.get(name) !== sha256)
        console.log(`${sha256.slice(0, 12)}  ${name}${known.has(name) ? " has changed" : ""}`);
      known.set(name, sha256);
    } catch (error) {
      console.error(`${name} could not be hashed: ${error.message}`);
    }
  }
  await sleep(10_000);
}
