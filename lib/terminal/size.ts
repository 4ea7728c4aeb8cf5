export interface TerminalSize {
  readonly columns: number;
  readonly rows: number;
}

export const SMALLEST: TerminalSize = { columns: 10, rows: 2 };
/** The emulator's memory, and the time that it takes to draw a screen, grow with the size. */
export const LARGEST: TerminalSize = { columns: 500, rows: 200 };

/** The nearest size that a child's terminal can have. */
export function allowedSize({ columns, rows }: TerminalSize): TerminalSize {
  return {
    columns: Math.min(Math.max(columns, SMALLEST.columns), LARGEST.columns),
    rows: Math.min(Math.max(rows, SMALLEST.rows), LARGEST.rows),
  };
}
