import { inert, paint, type Style } from "./terminal.ts";

export type Cell = string | { readonly text: string; readonly style?: Style };

export interface Column {
  readonly title: string;
  readonly align?: "right";
}

/** Lays out rows under a header. Every cell is made inert. */
export function table(columns: readonly Column[], rows: readonly (readonly Cell[])[]): string {
  const header = columns.map((column): Cell => ({ text: column.title, style: "dim" }));
  const cells = [header, ...rows].map((row) =>
    row.map((cell) =>
      typeof cell === "string" ? { text: inert(cell) } : { ...cell, text: inert(cell.text) },
    ),
  );
  const widths = columns.map((_, index) =>
    cells.reduce((most, row) => Math.max(most, row[index]?.text.length ?? 0), 0),
  );
  const lines = cells.map((row) =>
    row.map((cell, index) => {
      const padding = " ".repeat((widths[index] ?? 0) - cell.text.length);
      const text = cell.text && paint("style" in cell ? cell.style : undefined, cell.text);
      return columns[index]?.align === "right" ? padding + text : text + padding;
    }),
  );
  return lines.map((line) => line.join("  ").trimEnd()).join("\n");
}
