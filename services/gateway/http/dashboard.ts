import { createHash } from "node:crypto";
import { readFile } from "node:fs/promises";
import type { IncomingMessage, ServerResponse } from "node:http";
import { join } from "node:path";
import { codeOf, messageOf } from "../../../lib/errors.ts";
import { thisInstallation } from "../../../lib/instance/installation.ts";
import { sendText } from "./respond.ts";

export interface DashboardFile {
  readonly name: string;
  readonly type: string;
}

/** Every file by its whole URL path, so that no request can name another. */
const FILES: Readonly<Record<string, DashboardFile>> = {
  "/": { name: "index.html", type: "text/html; charset=utf-8" },
  "/dashboard/app.js": { name: "app.js", type: "text/javascript; charset=utf-8" },
  "/dashboard/xterm.js": { name: "xterm.js", type: "text/javascript; charset=utf-8" },
  "/dashboard/style.css": { name: "style.css", type: "text/css; charset=utf-8" },
  "/dashboard/icon.svg": { name: "icon.svg", type: "image/svg+xml" },
};

/** The page holds a token and shows what children print, so it may load, call and turn into markup nothing else. */
const POLICY = [
  "default-src 'none'",
  "script-src 'self'",
  "style-src 'self'",
  "img-src 'self'",
  "connect-src 'self'",
  "base-uri 'none'",
  "form-action 'none'",
  "frame-ancestors 'none'",
  "require-trusted-types-for 'script'",
  "trusted-types 'none'",
].join("; ");

/** The file that a request is for. Only a browser gets the page at "/". */
export function dashboardFileAt(path: string, accept = ""): DashboardFile | undefined {
  if (path === "/" && !accept.includes("text/html")) return undefined;
  return Object.hasOwn(FILES, path) ? FILES[path] : undefined;
}

/** The files hold nothing of this instance, so they need no token. It never rejects. */
export async function sendDashboardFile(
  request: IncomingMessage,
  response: ServerResponse,
  { name, type }: DashboardFile,
): Promise<void> {
  if (request.method !== "GET" && request.method !== "HEAD")
    return sendText(response, 405, "The dashboard's files take GET.", { allow: "GET, HEAD" });
  try {
    const content = await readFile(join(thisInstallation().folder, "dashboard", name));
    const etag = `"${createHash("sha256").update(content).digest("base64url")}"`;
    const isCached = request.headers["if-none-match"] === etag;
    response
      .writeHead(isCached ? 304 : 200, {
        "content-type": type,
        "content-security-policy": POLICY,
        "cross-origin-opener-policy": "same-origin",
        "cross-origin-resource-policy": "same-origin",
        "referrer-policy": "same-origin",
        "x-content-type-options": "nosniff",
        "cache-control": "no-cache",
        vary: "accept",
        etag,
      })
      .end(isCached ? undefined : content);
  } catch (error) {
    sendText(response, 500, `The dashboard's ${name} cannot be read (${codeOf(error) ?? messageOf(error)}).`);
  }
}
