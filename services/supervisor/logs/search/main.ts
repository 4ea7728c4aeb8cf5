// The search thread. It answers each request in turn.
import { parentPort } from "node:worker_threads";
import { LONGEST_LINE_BYTES } from "./blocks.ts";
import { bytesWithoutMatch, type MatchRequest, matchingLines, type SkipRequest } from "./match.ts";

const scratch = Buffer.alloc(LONGEST_LINE_BYTES);
parentPort?.on("message", (request: MatchRequest | SkipRequest) =>
  parentPort?.postMessage("range" in request ? bytesWithoutMatch(request, scratch) : matchingLines(request)),
);
