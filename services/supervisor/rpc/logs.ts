// Children's output as the API shows it. Only an admin sees the secrets in it.

import { stripVTControlCharacters } from "node:util";
import { timestampFromMs } from "@bufbuild/protobuf/wkt";
import type { SupervisorService } from "../../../gen/heartwood/supervisor/v1/supervisor_pb.ts";
import type { StateFolder } from "../../../lib/instance/state-folder.ts";
import { shortenLine } from "../../../lib/log-line.ts";
import type { Handlers } from "../../../lib/rpc/handlers.ts";
import { MAX_PAGE_SIZE } from "../../../lib/rpc/paging.ts";
import { invalid } from "../../../lib/rpc/refusals.ts";
import type { Recipe } from "../config/recipes.ts";
import type { Secrets } from "../config/secrets.ts";
import type { Jobs } from "../jobs/jobs.ts";
import type { Logs } from "../logs/logs.ts";
import { type Position, readPage } from "../logs/pages.ts";
import { filterOf } from "../logs/search/filter.ts";
import { SearchThread } from "../logs/search/thread.ts";
import { existingPath } from "../operations/paths.ts";
import type { Pools } from "../pools/pools.ts";
import { logTargetOf } from "../runs/streams.ts";
import type { TreeReader } from "../state/driver.ts";
import { TOP } from "../tree/model.ts";
import { isInScope, SUPERVISOR_PATH } from "../tree/scope.ts";
import { logBatchOf, wallMsOf } from "./wire.ts";

const MAX_CONTAINS = 1000;

interface LogDeps {
  readonly driver: Pick<TreeReader, "tree">;
  readonly folder: StateFolder;
  readonly logs: Logs;
  readonly secrets: Secrets;
  readonly pools: Pick<Pools, "workerPaths">;
  readonly jobs: Pick<Jobs, "runPaths">;
  readonly recipeOf: (path: string) => Recipe | undefined;
}

function logsAt(
  deps: LogDeps,
  path: string,
): { files: Map<string, string>; isWanted: (path: string) => boolean } {
  const { driver, folder, jobs, pools } = deps;
  const scope = existingPath(driver.tree, path);
  const isWanted = (other: string): boolean =>
    scope === TOP ? !other.startsWith("system/") : isInScope(other, scope);
  const recipes = [SUPERVISOR_PATH, ...driver.tree.nodes.keys(), ...pools.workerPaths, ...jobs.runPaths]
    .filter(isWanted)
    .flatMap((other) => deps.recipeOf(other) ?? []);
  return {
    files: new Map(recipes.map((recipe) => [recipe.path, logTargetOf(folder, recipe).file])),
    isWanted,
  };
}

function tokenOf(direction: "earlier" | "later", position: Position | undefined): string {
  if (!position) return "";
  const { wallMs, line } = position;
  return [direction, wallMs, ...(line ? [line.inode, line.offset, line.path] : [])].join(":");
}

function parseToken(token: string): { from: Position; forward: boolean } {
  const [, direction, time, inode, offset, path] =
    /^(earlier|later):(-?\d{1,15})(?::(\d+):(\d{1,15}):(.+))?$/.exec(token) ?? [];
  if (!direction) throw invalid("BAD_PAGE_TOKEN", "page_token is not one that this call returned");
  const line = inode && path ? { path, inode, offset: Number(offset) } : undefined;
  return { from: { wallMs: Number(time), line }, forward: direction === "later" };
}

export function logHandlers(
  deps: LogDeps,
): Pick<Handlers<typeof SupervisorService>, "readLogs" | "listLogLines"> {
  const { logs, secrets } = deps;
  const thread = new SearchThread();
  return {
    async *readLogs({ path, lines, since, until, follow, grep, ignoreCase }, { signal, caller }) {
      const { files, isWanted } = logsAt(deps, path);
      const mask = caller.scope === "admin" ? undefined : secrets.mask;
      const filter =
        grep === "" ? undefined : filterOf({ source: grep, ignoreCase }, thread.matcher(signal), mask);
      const request = {
        lines: lines ?? null,
        sinceWallMs: wallMsOf(since),
        untilWallMs: wallMsOf(until),
        filter,
      };
      const follows = follow && (request.untilWallMs === null || request.untilWallMs >= Date.now());
      for await (const batch of logs.read(files, request, follows ? isWanted : null, signal))
        yield logBatchOf(batch, mask);
    },
    async listLogLines({ path, contains, time, pageSize, pageToken }, { signal, caller }) {
      if (contains.length > MAX_CONTAINS)
        throw invalid("BAD_CONTAINS", `contains is over ${MAX_CONTAINS} characters`);
      const wanted = contains.toLowerCase();
      const select = (latin1: string): string | undefined => {
        const own = /[\x80-\xff]/.test(latin1) ? Buffer.from(latin1, "latin1").toString() : latin1;
        // It is masked first, or a search could spell out a secret letter by letter.
        const text = caller.scope === "admin" ? own : secrets.mask(own);
        const plain = wanted !== "" && text.includes("\x1b") ? stripVTControlCharacters(text) : text;
        return plain.toLowerCase().includes(wanted) ? shortenLine(text) : undefined;
      };
      const start = pageToken
        ? parseToken(pageToken)
        : {
            from: { wallMs: Math.min(wallMsOf(time) ?? Number.MAX_SAFE_INTEGER, Number.MAX_SAFE_INTEGER) },
            forward: false,
          };
      const size = Math.min(pageSize || MAX_PAGE_SIZE, MAX_PAGE_SIZE);
      const page = await readPage(logsAt(deps, path).files, { ...start, size, select }, signal);
      return {
        lines: page.lines.map(({ path, wallMs, text }) => ({
          path,
          time: timestampFromMs(wallMs),
          data: Buffer.from(text),
        })),
        earlierPageToken: tokenOf("earlier", page.earlier),
        laterPageToken: tokenOf("later", page.later),
      };
    },
  };
}
