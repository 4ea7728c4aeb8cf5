import type { OperatingSystem } from "./os.ts";

/** The implementation for this machine, loaded on demand because it brings native code with it. */
export async function loadOperatingSystem(): Promise<OperatingSystem> {
  if (process.platform !== "linux") {
    throw new Error(`this version of Heartwood runs on Linux only, and this is ${process.platform}`);
  }
  const { linux } = await import("./linux/linux.ts");
  return linux();
}
