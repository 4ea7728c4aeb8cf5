// xterm.js's own table is from Unicode 6, in which an emoji takes one column. Programs count two.
import type { IUnicodeHandling } from "@xterm/headless";
import stringWidth from "fast-string-width";

type Width = 0 | 1 | 2;

/** Past this many marks on one character, the next takes a cell of its own. So no cell grows without bound. */
const MOST_MARKS = 8;
const UNKNOWN = 3;
const CACHED_BELOW = 0x2_0000;

function measure(codePoint: number): Width {
  const character = String.fromCodePoint(codePoint);
  if (/[\p{Mn}\p{Me}\p{Cf}\p{Cc}]/u.test(character)) return 0;
  if (/\p{Regional_Indicator}/u.test(character)) return 1;
  if (/\p{Emoji}/u.test(character)) return /\p{Emoji_Presentation}/u.test(character) ? 2 : 1;
  return stringWidth(character) === 2 ? 2 : 1;
}

export function useCurrentWidths(unicode: IUnicodeHandling): void {
  const cache = new Uint8Array(CACHED_BELOW).fill(UNKNOWN);
  const wcwidth = (codePoint: number): Width => {
    if (codePoint >= CACHED_BELOW) return codePoint > 0x10_ffff ? 1 : measure(codePoint);
    if (cache[codePoint] === UNKNOWN) cache[codePoint] = measure(codePoint);
    return cache[codePoint] as Width;
  };
  unicode.register({
    version: "current",
    wcwidth,
    // The lowest bit says that it joins the cell before it, the next two hold the width, and the rest are the provider's.
    charProperties(codePoint, preceding) {
      const width = wcwidth(codePoint);
      if (width > 0) return width << 1;
      const [cellWidth, marks] = [(preceding >> 1) & 3, preceding >> 3];
      return cellWidth > 0 && marks < MOST_MARKS ? ((marks + 1) << 3) | (cellWidth << 1) | 1 : 1 << 1;
    },
  });
  unicode.activeVersion = "current";
}
