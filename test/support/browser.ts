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
export async function openBrowser(context, origin, options = {}) {
  const browser = await chromium.launch({ executablePath: needProgram(context, "chromium"), args: QUIET });
  const profile = await browser.newContext({
    viewport: { width: 1360, height: 900 },
    colorScheme: "light",
    ...options,
  });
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

export const row = (page, path) => page.locator(`[id="row-${path}"]`);
export const card = (page, name) => page.getByRole("region", { name, exact: true });
export const button = (scope, name) => scope.getByRole("button", { name, exact: true });
export const shows = (locator, text) => locator.filter({ hasText: text }).waitFor();
/** Follows a link at the top of the page. */
export const visit = (page, name) => page.getByRole("navigation").getByRole("link", { name }).click();

/** Each piece of text on the page whose contrast with its ground is under WCAG AA's 4.5. */
export function faintTexts(page) {
  return page.evaluate(() => {
    const canvas = document.createElement("canvas").getContext("2d", { willReadFrequently: true });
    const luminance = (layers) => {
      for (const colour of layers) {
        canvas.fillStyle = colour;
        canvas.fillRect(0, 0, 1, 1);
      }
      const [red, green, blue] = [...canvas.getImageData(0, 0, 1, 1).data].map((byte) =>
        byte <= 10 ? byte / 255 / 12.92 : ((byte / 255 + 0.055) / 1.055) ** 2.4,
      );
      return 0.2126 * red + 0.7152 * green + 0.0722 * blue + 0.05;
    };
    const groundOf = (box) =>
      box ? [...groundOf(box.parentElement), getComputedStyle(box).backgroundColor] : [];
    return [...document.querySelectorAll("body *")].flatMap((box) => {
      const hasText = [...box.childNodes].some((node) => node instanceof Text && node.data.trim());
      if (!hasText || !box.checkVisibility() || box.closest("[aria-disabled=true]")) return [];
      const ratio = luminance([...groundOf(box), getComputedStyle(box).color]) / luminance(groundOf(box));
      return Math.max(ratio, 1 / ratio) < 4.5 ? [`${box.textContent}: ${Math.max(ratio, 1 / ratio)}`] : [];
    });
  });
}
