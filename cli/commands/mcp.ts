import type { Command } from "commander";
import { importFile } from "../../lib/instance/import-file.ts";
import { moduleFile, thisInstallation } from "../../lib/instance/installation.ts";
import type { McpOptions, serve } from "../mcp/server.ts";
import { withConnectOptions } from "../options.ts";

export function mcpCommand(program: Command): void {
  const command = program
    .command("mcp")
    .description("serve an agent that is on call, as an MCP server on stdin and stdout")
    .option("--allow-changes", "also offer the tools restart, start, stop, ack and keys");
  withConnectOptions(command).action(async (options: McpOptions) => {
    // The MCP SDK is in a bundle of its own, which no other command has to read.
    const server = (await importFile(moduleFile(thisInstallation(), "mcp"))) as { serve: typeof serve };
    await server.serve(options);
  });
}
