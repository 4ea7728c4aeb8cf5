// A child that beats through the library, and keeps a record of when it was able to.
import { appendFileSync } from "node:fs";
import { supervised } from "heartwood";

await supervised();
setInterval(() => appendFileSync(`beats/${process.env.HEARTWOOD_RUN}`, `${Date.now()}\n`), 1000);
