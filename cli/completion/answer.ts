import { homedir } from "node:os";
import type { Command } from "commander";
import { PoolService } from "../../gen/heartwood/pool/v1/pool_pb.ts";
import { Role } from "../../gen/heartwood/supervisor/v1/supervisor_pb.ts";
import { sleep } from "../../lib/async/wait.ts";
import { allItems } from "../../lib/client/paging.ts";
import { readTree } from "../commands/status/tree.ts";
import { type Connection, withConnection } from "../connection.ts";
import { stateWord } from "../output/children.ts";
import { supervisorOf } from "../supervisor.ts";
import { type Candidate, type Live, positionOf, wordsOf } from "./position.ts";
import type { Shell } from "./scripts.ts";

/** How long Tab waits for an instance. */
const TIMEOUT_MS = 3000;

async function list(connection: Connection, wanted: Live): Promise<Candidate[]> {
  if (wanted === "pools") {
    const client = await connection.client("pool-manager", PoolService);
    const pools = await allItems("pools", (pageToken) => client.listPools({ pageToken }));
    return pools.map(({ name }) => ({ word: name }));
  }
  const supervisor = await supervisorOf(connection);
  const listed = await allItems("jobs", (pageToken) => supervisor.listJobs({ pageToken }));
  const jobs = listed.map(({ name }) => name);
  if (wanted === "jobs") return jobs.map((word) => ({ word }));
  const { children } = await readTree(supervisor, undefined);
  const meanings = new Map(jobs.map((name) => [`jobs/${name}`, "job"]));
  for (const { path, role, state } of children) {
    // Workers and runs are numbered too, but only their pool or job names them all.
    if (role !== Role.WORKER && role !== Role.JOB_RUN)
      meanings.set(path.replace(/\.\d+$/, ""), "every replica");
    meanings.set(path, stateWord(state));
  }
  return [...meanings].map(([word, meaning]) => ({ word, meaning }));
}

/** The lines that a script of scripts.ts reads. An instance that is not there has nothing to offer. */
export async function answerTo(program: Command, line: string, shell: Shell): Promise<string[]> {
  const words = wordsOf(line, shell !== "powershell").map((word) => word.replace(/^~(?=[\\/])/, homedir));
  const { wanted, typed, lead, options } = positionOf(program, words.slice(1));
  if (wanted === "files" || wanted === "folders") return [wanted];
  const connect = {
    ...options,
    own: options.own ? true : undefined,
    file: options.file === undefined ? undefined : [options.file],
  };
  const candidates =
    typeof wanted === "string"
      ? await Promise.race([
          withConnection(connect, (connection) => list(connection, wanted)).catch(() => []),
          sleep(TIMEOUT_MS).then(() => []),
        ])
      : wanted;
  // Bash puts a word on the line unquoted.
  const offered = candidates.filter(({ word }) => word.startsWith(typed) && /^[\w./-]+$/.test(word));
  return ["words", ...offered.map(({ word, meaning = "" }) => `${lead}${word}\t${meaning}`)];
}
