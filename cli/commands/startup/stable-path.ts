import { join } from "node:path";
import { isSameFile } from "../../locate.ts";

/** Where package managers keep a link to the version that is installed now. */
const LINK_FOLDERS = [
  "/usr/bin",
  "/usr/local/bin",
  "/opt/homebrew/bin",
  "/home/linuxbrew/.linuxbrew/bin",
  "/run/current-system/sw/bin",
];

/** A path to the program that still works after its next upgrade, if it has one. Its own path often holds its version. */
export function stablePath(file: string, command: string, folders = LINK_FOLDERS): string {
  return folders.map((folder) => join(folder, command)).find((link) => isSameFile(link, file)) ?? file;
}
