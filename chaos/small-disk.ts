import { execFileSync, spawnSync } from "node:child_process";
import { appendFileSync, mkdirSync, renameSync, rmSync } from "node:fs";
import { join } from "node:path";
import { codeOf } from "../lib/errors.ts";

/** About twice what the state folder holds once all of it has levelled off. */
const MEGABYTES = 96;

/** A tmpfs of the run's own, which holds the state folder so that the run can fill it. */
export class SmallDisk {
  readonly #folder: string;
  readonly #filler: string;

  /** Undefined if this user may not mount one. */
  static mount(folder: string): SmallDisk | undefined {
    mkdirSync(folder, { mode: 0o700 });
    const options = `size=${MEGABYTES}m,mode=700`;
    const { status } = spawnSync("mount", ["-t", "tmpfs", "-o", options, "tmpfs", folder]);
    return status === 0 ? new SmallDisk(folder) : undefined;
  }

  private constructor(folder: string) {
    this.#folder = folder;
    this.#filler = join(folder, "filler");
  }

  /** Takes all the room that is left. */
  fill(): void {
    const chunk = Buffer.alloc(1024 ** 2);
    try {
      for (let written = 0; written <= MEGABYTES; written++) appendFileSync(this.#filler, chunk);
    } catch (error) {
      if (codeOf(error) === "ENOSPC") return;
      throw error;
    }
    throw new Error(`${this.#folder} is no longer the run's small disk`);
  }

  free(): void {
    rmSync(this.#filler, { force: true });
  }

  /** Leaves a plain folder with the same files in its place. */
  unmount(): void {
    const copy = `${this.#folder}.copy`;
    this.free();
    spawnSync("cp", ["-a", this.#folder, copy]);
    execFileSync("umount", ["--lazy", this.#folder]);
    renameSync(copy, this.#folder);
  }
}
