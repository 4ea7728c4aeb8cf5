import { readFile } from "node:fs/promises";
import { buffer } from "node:stream/consumers";
import { readJsonLines } from "../../../lib/config/json-lines.ts";
import { decodeText } from "../../../lib/config/text.ts";
import { codeOf, messageOf } from "../../../lib/errors.ts";
import type { Submission } from "../../../lib/tasks/client.ts";
import { type Encoded, jsonProblem, sizeOf } from "../../../lib/tasks/data.ts";
import { MAX_DATA_BYTES, MAX_NAME_CHARACTERS, tooLarge } from "../../../lib/tasks/limits.ts";
import { CommandError, EXIT } from "../../exit.ts";

export interface InputOptions {
  readonly data?: string;
  readonly from?: string;
  readonly bytes?: string;
  readonly priority?: number;
  readonly key?: string;
  readonly group?: string;
  readonly delay?: number;
}

function refuse(problem: string): never {
  throw new CommandError(`${problem}; nothing was submitted`, EXIT.usage);
}

async function load<T>(file: string, interpret: (bytes: Buffer) => T): Promise<T> {
  try {
    return interpret(await (file === "-" ? buffer(process.stdin) : readFile(file)));
  } catch (error) {
    return refuse(
      `cannot read ${file}: ${codeOf(error) === "ENOENT" ? "there is no such file" : messageOf(error)}`,
    );
  }
}

function checked(what: string, payload: Encoded): Encoded {
  if (sizeOf(payload) > MAX_DATA_BYTES) refuse(tooLarge(what, sizeOf(payload)));
  const problem = typeof payload === "string" ? jsonProblem(payload) : undefined;
  return problem === undefined ? payload : refuse(`${what} is not JSON: ${problem}`);
}

function checkedKey(key: string | undefined): string | undefined {
  if (key === undefined || key.length <= MAX_NAME_CHARACTERS) return key;
  return refuse(`--key makes a key longer than ${MAX_NAME_CHARACTERS} characters`);
}

/** Reads and checks every task before the first is sent. */
export async function readSubmissions(name: string, options: InputOptions): Promise<Submission[]> {
  const { data = "null", from, bytes, priority, key, group, delay: delayMs } = options;
  if (key === "") refuse("--key is empty");
  if (group === "") refuse("--group is empty");
  if (from === undefined) {
    const payload =
      bytes === undefined ? checked("--data", data) : checked(bytes, await load(bytes, (all) => all));
    return [{ name, payload, priority, key: checkedKey(key), group, delayMs }];
  }
  const source = from === "-" ? "stdin" : from;
  const { lines, problems } = readJsonLines(await load(from, decodeText), source);
  if (problems.length > 0) refuse(problems.join("\n"));
  return lines.map(({ number, json }) => ({
    name,
    payload: json,
    priority,
    group,
    key: checkedKey(key && `${key}:${number}`),
    delayMs,
  }));
}
