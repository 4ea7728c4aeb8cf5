// A service's own log, as one JSON object on each line. A logging library would add its transports, threads and
// redaction to the memory of every service.
import serializers from "pino-std-serializers";
import { stringify } from "safe-stable-stringify";

/** Unlike JSON.stringify, it takes a cycle or a BigInt. */
const inOrder = stringify.configure({ deterministic: false });

/** An error goes in `err`, and is written with its stack and its causes. */
type Fields = Readonly<Record<string, unknown>>;

type Write = (...entry: [message: string] | [fields: Fields, message: string]) => void;

export type Logger = Readonly<Record<"info" | "warn" | "error" | "fatal", Write>>;

export interface LogOutput {
  write(line: string): void;
}

/** `isStamped` gives each line its time. */
export function createLogger(output: LogOutput, isStamped = false): Logger {
  const at =
    (level: string): Write =>
    (...entry) => {
      const [fields, msg] = entry.length === 1 ? [{} as Fields, entry[0]] : entry;
      const time = isStamped ? new Date().toISOString() : undefined;
      const err = fields.err instanceof Error ? serializers.err(fields.err) : fields.err;
      output.write(`${inOrder({ level, time, ...fields, err, msg })}\n`);
    };
  return { info: at("info"), warn: at("warn"), error: at("error"), fatal: at("fatal") };
}

export const SILENT_LOG = createLogger({ write() {} });
