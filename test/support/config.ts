import { mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { ConfigError, loadConfig } from "../../lib/config/load.ts";

/** The config, or else the lines of its mistakes. `files` lie beside it, in a folder with a space and an accent. */
export function loadText(content, files = {}, overlays = []) {
  const folder = mkdtempSync(join(tmpdir(), "heartwood café-"));
  const file = join(folder, "heartwood.yaml");
  try {
    for (const [name, text] of Object.entries({ "heartwood.yaml": content, ...files }))
      writeFileSync(join(folder, name), text);
    return {
      ...loadConfig(
        file,
        overlays.map((name) => join(folder, name)),
      ).config,
      folder: "",
    };
  } catch (error) {
    if (!(error instanceof ConfigError)) throw error;
    return error.message.replaceAll(`${file}:`, "").split("\n");
  } finally {
    rmSync(folder, { recursive: true });
  }
}
