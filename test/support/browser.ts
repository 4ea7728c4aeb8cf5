import { chromium } from "playwright-core";
import { expect, onTestFinished } from "vitest";
import { needProgram } from "./programs.ts";

/** Keeps Chromium from calling anything but the page. */
const QUIET = [
  "--disable-gpu",
  "--disable-quic",
  "--disable-background-networking",
  "--disable-component-update",
  "--disable-sync",
  "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
];

/**
 * A browser profile that lasts for the test, which fails if a page throws, breaks its content security
 * policy or asks anything of another origin.
 */
export async function openBrowser(context, origin) {
  const browser = await chromium.launch({ executablePath: needProgram(context, "chromium"), args: QUIET });
  const profile = await browser.newContext({ viewport: { width: 1360, height: 900 }, colorScheme: "light" });
  const faults = [];
  profile.setDefaultTimeout(45_000);
  profile.on("weberror", (error) => faults.push(String(error.error())));
  profile.on("console", (message) => {
    if (/Content Security Policy|Trusted/i.test(message.text())) faults.push(message.text());
  });
  profile.on("request", (request) => {
    const url = request.url();
    if (!url.startsWith(`${origin}/`) && !url.startsWith("file:")) faults.push(`asked for ${url}`);
  });
  onTestFinished(async () => {
    await browser.close();
    expect(faults).toEqual([]);
  });
  return profile;
}
