// Writes the files that are made from the code. With --check it writes nothing, and fails if one is stale.
import { existsSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { fileURLToPath } from "node:url";
import { createProgram } from "../cli/program.ts";
import { commandParts } from "./reference/commands-page.ts";
import { configParts } from "./reference/config-page.ts";
import { declaredSchema, jsonSchema } from "./reference/json-schema.ts";
import { withParts } from "./reference/markdown.ts";
import { rpcParts } from "./reference/rpc-page.ts";

const root = fileURLToPath(new URL("..", import.meta.url));
const declared = declaredSchema();
const program = await createProgram();

/** Each file, and what it should hold given what it holds now. A further reference is one more line here. */
const FILES: Record<string, (now: string) => string> = {
  "heartwood.schema.json": () => jsonSchema(declared),
  "docs/reference/commands.md": (now) => withParts(now, commandParts(program)),
  "docs/reference/config.md": (now) => withParts(now, configParts(declared)),
  "docs/reference/rpc.md": (now) => withParts(now, rpcParts(root)),
};

for (const [name, make] of Object.entries(FILES)) {
  const file = join(root, name);
  const now = existsSync(file) ? readFileSync(file, "utf8").replaceAll("\r\n", "\n") : "";
  const wanted = make(now);
  if (wanted === now) continue;
  if (process.argv.includes("--check")) {
    console.error(`${name} is stale; run npm run generate`);
    process.exitCode = 1;
  } else writeFileSync(file, wanted);
}
