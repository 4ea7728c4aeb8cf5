/** DEC's numbers for the modes that change what a keyboard or a mouse sends. A watcher who types must share them. */
export const INPUT_MODES = {
  applicationCursorKeys: 1,
  mouseClicks: 9,
  mouseButtons: 1000,
  mouseDrags: 1002,
  mouseMoves: 1003,
  focus: 1004,
  mouseInDecimal: 1006,
  bracketedPaste: 2004,
} as const;

/** Turns off all of those, and the keypad's application mode. */
export const RESET_INPUT_MODES = `${Object.values(INPUT_MODES)
  .map((mode) => `\x1b[?${mode}l`)
  .join("")}\x1b>`;
