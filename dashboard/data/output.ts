import { useState } from "preact/hooks";
import type { LogLine } from "../../gen/heartwood/supervisor/v1/supervisor_pb.ts";
import { formatBytes, msOf, plainText } from "../model/format.ts";
import { problemOf } from "./api.ts";
import { useTask } from "./hooks.ts";
import type { Live } from "./live.ts";
import { keepReading, throttled } from "./streams.ts";

const MAX_LINES = 500;
const MAX_LINE_BYTES = 2000;

export interface OutputLine {
  readonly id: number;
  readonly path: string;
  readonly wallMs: number;
  readonly text: string;
  /** Said by us, and not by the child. */
  readonly ours?: boolean;
}

export interface Output {
  readonly lines: readonly OutputLine[];
  readonly problem?: string;
}

function textOf({ data, partial }: LogLine, decoder: TextDecoder): string {
  const text = plainText(decoder.decode(data.subarray(0, MAX_LINE_BYTES)));
  return partial || data.length > MAX_LINE_BYTES ? `${text}…` : text;
}

/** The last lines of the `processes` children at and under a path, and then each new one. */
export function useOutput({ api, active }: Live, path: string, processes: number): Output {
  const [output, setOutput] = useState<Output>({ lines: [] });
  const watch = (signal: AbortSignal): Promise<void> => {
    const decoder = new TextDecoder();
    let lines: OutputLine[] = [];
    let id = 0;
    const show = throttled(() => signal.aborted || setOutput({ lines }), 100);
    const read = async (follow: boolean): Promise<void> => {
      const request = { path, follow, lines: Math.ceil(MAX_LINES / Math.max(processes, 1)) };
      let fresh: OutputLine[] = [];
      for await (const batch of api.supervisor.readLogs(request, { signal })) {
        if (batch.skippedBytes > 0n) {
          const text = `${formatBytes(Number(batch.skippedBytes))} came too fast to show. The log file has it.`;
          fresh = [...fresh, { id: id++, path, wallMs: Date.now(), text, ours: true }];
        }
        const added = batch.lines.slice(-MAX_LINES).map((line) => ({
          id: id++,
          path: line.path,
          wallMs: msOf(line.time),
          text: textOf(line, decoder),
        }));
        fresh = [...fresh, ...added].slice(-MAX_LINES);
        lines = fresh;
        show();
      }
    };
    setOutput((last) => ({ lines: last.lines }));
    return keepReading(signal, read, (error) =>
      setOutput((last) => ({ lines: last.lines, problem: problemOf(error) })),
    );
  };
  useTask(active, watch, [api, path]);
  return output;
}
