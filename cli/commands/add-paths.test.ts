import picomatch from "picomatch";
import { expect, test } from "vitest";
import { withPathsFrom } from "./add-paths.ts";

test.skipIf(process.platform === "win32")(
  "an added child's relative paths start from the given folder",
  () => {
    const { watch_ignore: globs, ...rest } = withPathsFrom("/my (app)", {
      command: ["./run"],
      env_file: [".env", "/etc/env", "${HOME}/env", "~/env"],
      watch: ".",
      listen: ["8080", "[::1]:80", "web.sock"],
      logs: { file: "../web.log", max_files: 2 },
      watch_ignore: ["*.tmp", "./data/**"],
    });
    expect(rest).toEqual({
      command: ["./run"],
      env_file: ["/my (app)/.env", "/etc/env", "${HOME}/env", "~/env"],
      watch: "/my (app)",
      listen: ["8080", "[::1]:80", "/my (app)/web.sock"],
      logs: { file: "/web.log", max_files: 2 },
    });
    expect(globs[0]).toBe("*.tmp");
    expect(["/my (app)/data/a", "/my app/data/a"].filter((file) => picomatch(globs[1])(file))).toEqual([
      "/my (app)/data/a",
    ]);
  },
);
