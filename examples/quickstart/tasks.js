// Each exported function is a task of the pool.
import { createHash } from "node:crypto";
import { createReadStream } from "node:fs";

export async function sha256({ file }) {
  const hash = createHash("sha256");
  let bytes = 0;
  for await (const chunk of createReadStream(file)) {
    hash.update(chunk);
    bytes += chunk.length;
  }
  return { file, bytes, sha256: hash.digest("hex") };
}
