// A stand-in for the agent that works on your incidents. It looks into each through `heartwood mcp`, and keeps a ticket.
import { appendFile, mkdir } from "node:fs/promises";
import { createRequire } from "node:module";
import { dirname, join } from "node:path";
import { Client } from "@modelcontextprotocol/sdk/client/index.js";
import { StdioClientTransport } from "@modelcontextprotocol/sdk/client/stdio.js";

const HEARTWOOD = join(
  dirname(createRequire(import.meta.url).resolve("heartwood/package.json")),
  "dist",
  "cli.js",
);

/** A real agent would give `client.listTools()` to its model, and add --allow-changes to let it restart a child. */
async function investigate(path) {
  const client = new Client({ name: "fixer", version: "1.0.0" });
  await client.connect(new StdioClientTransport({ command: process.execPath, args: [HEARTWOOD, "mcp"] }));
  try {
    const why = await client.callTool({ name: "why", arguments: { path } });
    const logs = await client.callTool({ name: "logs", arguments: { path, lines: 10 } });
    return [...why.content, ...logs.content].map(({ text }) => text).join("\n\n");
  } finally {
    await client.close();
  }
}

export async function fix({ event, incident }) {
  const { id, path, owner, resolution } = incident;
  const file = `data/tickets/${id}.txt`;
  // The answers come with the child's words marked as data, so they can go to a model as they are.
  const news = event === "resolved" ? resolution : await investigate(path);
  await mkdir("data/tickets", { recursive: true });
  await appendFile(file, `${path}, for ${owner}: ${event}\n${news}\n\n`);
  return { file };
}
