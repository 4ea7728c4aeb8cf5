const MAX_CHARACTERS = 8000;

/**
 * Bounds a line that is to be shown. A progress bar is one long line, of which a terminal shows what follows the
 * last carriage return, so such a line keeps its end.
 */
export function shortenLine(line: string): string {
  if (line.length <= MAX_CHARACTERS) return line;
  const redrawn = line.indexOf("\r", line.length - MAX_CHARACTERS);
  return redrawn !== -1 && redrawn < line.length - 1
    ? line.slice(redrawn)
    : `${line.slice(0, MAX_CHARACTERS)}…`;
}
