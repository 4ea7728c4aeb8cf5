// Two ordinary web servers. Neither handles a signal of its own accord, or knows what runs it.
import { symlinkSync } from "node:fs";
import { join } from "node:path";
import { ROOT, type Sandbox } from "../sandbox.ts";
import { BODY } from "./load.ts";

export interface App {
  readonly name: string;
  /** Whether its copies are the manager's to run. gunicorn runs its own workers. */
  readonly isNode: boolean;
  prepare?(sandbox: Sandbox): void;
  /** Writes its source, which if it is broken fails as it loads. */
  write(sandbox: Sandbox, version: "working" | "broken"): void;
  /** It listens on the port in PORT. */
  command(sandbox: Sandbox): [string, ...string[]];
}

const express: App = {
  name: "Express",
  isNode: true,
  prepare: (sandbox) => symlinkSync(join(ROOT, "node_modules"), sandbox.path("node_modules")),
  write(sandbox, version) {
    const source = `const app = require("${version === "broken" ? "./missing" : "express"}")();
app.get("/", (request, response) => response.send("${BODY}"));
app.listen(process.env.PORT, "127.0.0.1");
`;
    sandbox.write("server.js", source);
  },
  command: (sandbox) => [sandbox.node, "server.js"],
};

const gunicorn: App = {
  name: "gunicorn",
  isNode: false,
  write(sandbox, version) {
    const source = `import ${version === "broken" ? "missing" : "json"}

def app(environ, start_response):
    start_response("200 OK", [("Content-Length", "${BODY.length}")])
    return [b"${BODY}"]
`;
    sandbox.write("server.py", source);
  },
  command: () => ["/bin/sh", "-c", 'exec gunicorn --workers 2 --bind "127.0.0.1:$PORT" server:app'],
};

export const APPS = [express, gunicorn];
