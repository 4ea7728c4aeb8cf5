// A child's newest output, as it comes.
import { useState } from "preact/hooks";
import { shortenLine } from "../../lib/log-line.ts";
import { formatBytes, msOf } from "../model/format.ts";
import { failureOf } from "./api.ts";
import { useTask } from "./hooks.ts";
import type { Live } from "./live.ts";
import { keepAnswer } from "./polled.ts";
import { keepReading, throttled } from "./streams.ts";

const MAX_LINES = 500;

export interface OutputLine {
  readonly id: string;
  readonly path: string;
  readonly wallMs: number;
  /** With its escape codes. */
  readonly text: string;
  /** Said by us, and not by the child. */
  readonly ours?: boolean;
}

export interface Output {
  readonly lines: readonly OutputLine[];
  readonly failure?: string;
}

/** The last lines of the children at and under a path, and then each new one. */
export function useOutput(live: Live, path: string): Output {
  const { api, answers } = live;
  const key = `output ${path}`;
  const [output, setOutput] = useState(
    () => (answers.get(key)?.value as Output | undefined) ?? { lines: [] },
  );
  const watch = (signal: AbortSignal): Promise<void> => {
    const decoder = new TextDecoder();
    let lines: OutputLine[] = [];
    const show = throttled(() => {
      if (signal.aborted) return;
      keepAnswer(live, key, { lines });
      setOutput({ lines });
    }, 100);
    const read = async (follow: boolean): Promise<void> => {
      // A stream begins with some lines of each child. Those of a quiet one would reach back past a busy one's gap.
      const newest = await api.supervisor.listLogLines({ path, pageSize: MAX_LINES }, { signal });
      const request = { path, follow, lines: MAX_LINES, since: newest.lines[0]?.time };
      let [fresh, count]: [OutputLine[], number] = [[], 0];
      // By path, the line that has no newline yet. Its next part replaces it.
      const unfinished = new Map<string, OutputLine>();
      for await (const batch of api.supervisor.readLogs(request, { signal })) {
        const all = [...fresh];
        if (batch.skippedBytes > 0n) {
          unfinished.clear();
          const text = `${formatBytes(Number(batch.skippedBytes))} came too fast to follow. The log file has it.`;
          all.push({ id: String(count++), path, wallMs: all.at(-1)?.wallMs ?? live.nowMs, text, ours: true });
        }
        for (const part of batch.lines) {
          const earlier = unfinished.get(part.path);
          const text = shortenLine((earlier?.text ?? "") + decoder.decode(part.data));
          const line = { id: earlier?.id ?? String(count++), path: part.path, wallMs: msOf(part.time), text };
          const at = earlier ? all.lastIndexOf(earlier) : -1;
          all[at === -1 ? all.length : at] = line;
          if (part.partial) unfinished.set(part.path, line);
          else unfinished.delete(part.path);
        }
        fresh = all.slice(-MAX_LINES);
        lines = fresh;
        show();
      }
    };
    setOutput((last) => ({ lines: last.lines }));
    let failures = 0;
    const attempt = (follow: boolean): Promise<void> => {
      // A child that prints nothing sends nothing, so a stream that does not fail is the only sign that it works.
      const before = failures;
      const clear = (): void => setOutput((last) => (last.failure ? { lines: last.lines } : last));
      setTimeout(() => failures === before && !signal.aborted && clear(), 1000);
      return read(follow);
    };
    return keepReading(signal, attempt, (error) => {
      failures++;
      setOutput((last) => ({ lines: last.lines, failure: failureOf(error) }));
    });
  };
  useTask(live.isVisible && live.readAtMs !== undefined && live.failure === undefined, watch, [api, path]);
  return output;
}
