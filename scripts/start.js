// Runs the quickstart in this very process, so that Ctrl-C has no shell to get past.
import { fileURLToPath } from "node:url";

const given = process.argv.splice(2);
await import("./build.js");
process.argv.push(
  "up",
  "--file",
  fileURLToPath(new URL("../examples/quickstart/heartwood.yaml", import.meta.url)),
  ...given,
);
await import("../dist/cli.js");
