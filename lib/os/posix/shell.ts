/** Words that a shell runs itself, or that begin a compound command. */
const SHELL_WORDS = new Set(
  `! . : [ [[ { echo false kill printf pwd test true
   alias bg break case cd command continue eval exec exit export fg for function getopts hash if jobs
   read readonly return select set shift source time times trap type ulimit umask unalias unset until wait while`.split(
    /\s+/,
  ),
);

const PLAIN_WORDS = /^[\p{L}\p{N}_@%+=:,./ \t-]+$/u;
/** Quoted text, an escaped character or a descriptor's redirection: none of them ends a command. */
const HARMLESS = /'[^']*'|"(?:[^"\\`$]|\\[\s\S]|\$(?!\())*"|\\[\s\S]|[<>]&\d/g;
const ASSIGNMENTS =
  /^(?:[A-Za-z_]\w*=(?:'[^']*'|"(?:[^"\\]|\\[\s\S])*"|\\[\s\S]|\$\{[^}]*\}|[^\s'"\\])*[ \t]+)*/;

function partsOf(text: string): { assignments: string; rest: string; isSimple: boolean } {
  const assignments = ASSIGNMENTS.exec(text)?.[0] ?? "";
  const rest = text.slice(assignments.length);
  const [first = ""] = rest.split(/\s/, 1);
  const isSimple =
    !/[;&|()`\n#'"]/.test(text.replace(HARMLESS, "_")) && !SHELL_WORDS.has(first) && !/^\w+=/.test(first);
  return { assignments, rest, isSimple };
}

/**
 * The command for a shell string. A simple one becomes the program itself, with no shell left in
 * between, so that the pid, the stop signal and the exit status are all the program's own.
 */
export function shellCommand(script: string): string[] {
  const text = script.trim();
  const { assignments, rest, isSimple } = partsOf(text);
  if (!isSimple) return ["/bin/sh", "-c", script];
  return assignments === "" && PLAIN_WORDS.test(text)
    ? text.split(/[ \t]+/)
    : ["/bin/sh", "-c", `${assignments}exec ${rest}`];
}

/** As `shellCommand`. In a plain list such as `cd app && serve`, the last command replaces the shell too. */
export function replacingShellCommand(script: string): string[] {
  const text = script.trim();
  const bare = text.replace(HARMLESS, (match) => "_".repeat(match.length));
  const last = [...bare.matchAll(/&&|[;\n]/g)].at(-1);
  // With a trap or a job in the background, the shell may have work left. The rest is too intricate to take apart.
  if (!last || /[&|()`{}#'"]|<<|\btrap\b/.test(bare.replace(/&&|\|\||\$\{\w+\}/g, "")))
    return shellCommand(script);
  const at = last.index + last[0].length;
  const tail = text.slice(at).trim();
  const { assignments, rest, isSimple } = partsOf(tail);
  if (!isSimple || /^(fi|done|esac)?(\s|$)/.test(rest)) return shellCommand(script);
  return ["/bin/sh", "-c", `${text.slice(0, at)} ${assignments}exec ${rest}`];
}

export function loginCommand(marker: string): string[] {
  return [process.env.SHELL || "/bin/sh", "-l", "-c", `printf %s ${marker}; exec env -0`];
}
