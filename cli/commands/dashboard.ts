import { spawn } from "node:child_process";
import { randomBytes } from "node:crypto";
import { once } from "node:events";
import { rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { pathToFileURL } from "node:url";
import type { Command } from "commander";
import { messageOf } from "../../lib/errors.ts";
import { gatewayUrl } from "../../lib/instance/endpoints.ts";
import { RpcError, Status } from "../../lib/rpc/errors.ts";
import { toDuration } from "../../lib/rpc/time.ts";
import type { ConnectOptions } from "../connection.ts";
import { durationMs, withConnectOptions } from "../options.ts";
import { print } from "../output/terminal.ts";
import { type Supervisor, withSupervisor } from "../supervisor.ts";
import { TOKEN_CALL } from "./token.ts";

const WEEK_MS = 7 * 86_400_000;

interface DashboardOptions extends ConnectOptions {
  readonly expires?: number;
  readonly readOnly?: boolean;
  readonly reusable?: boolean;
  readonly open: boolean;
}

async function newToken(supervisor: Supervisor, options: DashboardOptions): Promise<string> {
  const { readOnly, expires, reusable } = options;
  const request = { readOnly, expiresIn: toDuration(expires ?? WEEK_MS) };
  try {
    const name = `dashboard-${randomBytes(4).toString("hex")}`;
    return (await supervisor.createToken({ ...request, name, redeemable: !reusable }, TOKEN_CALL)).token;
  } catch (error) {
    // The dashboard is needed most when something is wrong, such as a full disk.
    if (!(error instanceof RpcError) || error.code !== Status.RESOURCE_EXHAUSTED) throw error;
    process.stderr.write(
      `This link's token has no name of its own, so it can be used again and cannot be revoked: ${error.message}.\n`,
    );
    return (await supervisor.createToken(request)).token;
  }
}

async function tokenFor(supervisor: Supervisor, options: DashboardOptions): Promise<string> {
  try {
    return await newToken(supervisor, options);
  } catch (error) {
    const own = options.token ?? process.env.HEARTWOOD_TOKEN;
    if (!(error instanceof RpcError) || error.code !== Status.PERMISSION_DENIED || !own) throw error;
    // A token that cannot create a read-only token is used as it is, if it can read.
    await supervisor.getInstance({});
    return own;
  }
}

/** The command that shows a URL, if this user has a screen. */
function opener(): [string, ...string[]] | undefined {
  const { BROWSER, DISPLAY, WAYLAND_DISPLAY, SSH_CONNECTION } = process.env;
  if (BROWSER) return [BROWSER];
  if (SSH_CONNECTION) return undefined;
  if (process.platform === "darwin") return ["open"];
  if (process.platform === "win32") return ["rundll32", "url.dll,FileProtocolHandler"];
  return DISPLAY || WAYLAND_DISPLAY ? ["xdg-open"] : undefined;
}

/**
 * Any user can read a process's arguments. So the browser is given a file that only this user can read,
 * which sends it on to the link.
 */
async function openInBrowser(link: string, folder: string): Promise<void> {
  const command = opener();
  if (!command) return;
  const [program, ...args] = command;
  const file = join(folder, "dashboard.html");
  try {
    rmSync(file, { force: true });
    const page = `<!doctype html><meta http-equiv="refresh" content="0; url=${link}"><title>Heartwood</title>\n`;
    writeFileSync(file, page, { mode: 0o600, flag: "wx" });
    const browser = spawn(program, [...args, pathToFileURL(file).href], { detached: true, stdio: "ignore" });
    await once(browser, "spawn");
    browser.unref();
  } catch (error) {
    process.stderr.write(`No browser was opened (${messageOf(error)}), so open the link yourself.\n`);
  }
}

export function dashboardCommand(program: Command): void {
  const command = program
    .command("dashboard")
    .description("print a signed-in link to the dashboard, and open it if there is a browser")
    .option("--read-only", "sign in with a token that can only read")
    .option("--expires <duration>", "how long the sign-in lasts (default: 7d)", durationMs)
    .option("--reusable", "let the link be opened more than once, as from a bookmark")
    .option("--no-open", "only print the link");
  withConnectOptions(command).action((options: DashboardOptions) =>
    withSupervisor(options, async (supervisor, { endpoints, local }) => {
      // A browser sends a URL's fragment to nobody.
      const link = `${gatewayUrl(endpoints)}/#token=${await tokenFor(supervisor, options)}`;
      print(link);
      if (options.open && local) await openInBrowser(link, local.folder.path);
    }),
  );
}
