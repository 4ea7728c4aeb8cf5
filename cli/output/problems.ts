import { type Problem, ProblemKind, Severity } from "../../gen/heartwood/supervisor/v1/problems_pb.ts";
import { counted, wordsOf } from "../../lib/wording.ts";
import { inert, paint, type Style, terminalWidth } from "./terminal.ts";
import { wrap } from "./width.ts";

export const SEVERITY_STYLES: Readonly<Partial<Record<Severity, Style>>> = {
  [Severity.WARNING]: "yellow",
  [Severity.FAILING]: "red",
};

type Shown = Pick<Problem, "kind" | "severity" | "text" | "owner">;

/** A heading, and each problem whole: its kind, and then its sentence, folded to fit a terminal. */
export function renderProblems(problems: readonly Shown[]): string {
  const nameOf = ({ kind }: Shown): string => wordsOf(ProblemKind, kind);
  const width = problems.reduce((most, problem) => Math.max(most, nameOf(problem).length), 0) + 2;
  const lines = problems.flatMap((problem) => {
    const { text, owner, severity } = problem;
    const [first, ...rest] = wrap(
      inert(owner ? `${text} (owner: ${owner})` : text),
      Math.max(terminalWidth() - width - 2, 20),
    );
    return [
      `  ${paint(SEVERITY_STYLES[severity], nameOf(problem).padEnd(width))}${first}`,
      ...rest.map((line) => " ".repeat(width + 2) + line),
    ];
  });
  return [paint("bold", `${counted(problems.length, "problem")}:`), ...lines].join("\n");
}
