const ERROR_LINE = /^\S.*(error|exception|fatal|panic)|^(error|exception|fatal|panic)/i;

/** The end of a run's output. A stack trace may have pushed the error itself out of that, so it is kept above a gap. */
export function excerptOf(lines: readonly string[], count: number): string[] {
  const errorAt = lines.findLastIndex((line) => ERROR_LINE.test(line));
  if (errorAt === -1 || errorAt >= lines.length - count) return lines.slice(-count);
  return [lines[errorAt] ?? "", "…", ...lines.slice(2 - count)];
}
