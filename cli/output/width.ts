// Measures and breaks plain text in a terminal's columns.
import stringWidth from "fast-string-width";

const PLAIN = /^[ -~]*$/;

/** What a reader takes for one character, such as a letter with its accents. A segmenter takes 10 ms to make. */
function charactersOf(text: string): string[] {
  if (PLAIN.test(text)) return [...text];
  return Array.from(new Intl.Segmenter().segment(text), ({ segment }) => segment);
}

export function widthOf(text: string): number {
  if (PLAIN.test(text)) return text.length;
  // The library gives a column to invisible formatting characters. It needs the one that joins emoji.
  return stringWidth(text.replace(/(?!\u200d)\p{Cf}/gu, ""));
}

/** Breaks at spaces, and inside a word only if that is wider than a line. There is always a first line. */
export function wrap(text: string, width: number): [string, ...string[]] {
  if (widthOf(text) <= width) return [text];
  const lines: string[] = [];
  let [line, used] = ["", 0];
  const append = (piece: string, gap: string): void => {
    const needed = widthOf(piece);
    if (line === "") [line, used] = [piece, needed];
    else if (used + gap.length + needed <= width)
      [line, used] = [line + gap + piece, used + gap.length + needed];
    else {
      lines.push(line);
      [line, used] = [piece, needed];
    }
  };
  for (const word of text.split(" ")) {
    const pieces = widthOf(word) > width ? charactersOf(word) : [word];
    for (const [index, piece] of pieces.entries()) append(piece, index === 0 ? " " : "");
  }
  const [first = "", ...rest] = [...lines, line];
  return [first, ...rest];
}
