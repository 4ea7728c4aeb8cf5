// xterm.js sets a 24-bit colour with a style attribute, which the page's content security policy forbids. For the 256
// colours of its palette it uses classes.

/** The values that red, green and blue each take in the palette's cube, which begins at colour 16. */
const CUBE = [0, 95, 135, 175, 215, 255];
/** The greys, which begin at colour 232. */
const GREYS = Array.from({ length: 24 }, (_, step) => 8 + 10 * step);
// biome-ignore lint/suspicious/noControlCharactersInRegex: it describes what drives a terminal
const STYLE = /\x1b\[[\d;]+m/g;
/** A colour of the palette is matched too, so that its number is not taken for the beginning of another. */
const COLOUR = /;([34]8);(?:5;\d+|2;(\d+);(\d+);(\d+))/g;

function nearest(levels: readonly number[], value: number): number {
  const distances = levels.map((level) => Math.abs(level - value));
  return distances.indexOf(Math.min(...distances));
}

function paletteColourOf(rgb: readonly number[]): number {
  const steps = rgb.map((value) => nearest(CUBE, value));
  const grey = nearest(GREYS, rgb.reduce((sum, value) => sum + value) / 3);
  const errorOf = (levelAt: (at: number) => number | undefined): number =>
    rgb.reduce((sum, value, at) => sum + (value - (levelAt(at) ?? 0)) ** 2, 0);
  const isGrey = errorOf(() => GREYS[grey]) < errorOf((at) => CUBE[steps[at] ?? 0]);
  return isGrey ? 232 + grey : 16 + steps.reduce((sum, step) => sum * 6 + step);
}

/** A frame of WatchScreen, with each 24-bit colour replaced by the nearest in the palette. */
export function inPalette(drawing: string): string {
  return drawing.replace(STYLE, (style) =>
    style.replace(COLOUR, (whole, code, red, green, blue) =>
      red === undefined ? whole : `;${code};5;${paletteColourOf([red, green, blue].map(Number))}`,
    ),
  );
}
