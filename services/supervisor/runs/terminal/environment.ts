import type { Environment } from "../../../../lib/config/environment.ts";

/** These describe the terminal from which Heartwood was started, and would mislead a child that has its own. */
const OF_ANOTHER_TERMINAL =
  /^(COLUMNS|LINES|TERMCAP|TERM_\w+|TMUX|TMUX_PANE|STY|WINDOWID|(SSH|GPG)_TTY|COLORFGBG|VTE_VERSION|LC_TERMINAL\w*|(KITTY|ITERM|WEZTERM|KONSOLE|ALACRITTY|GHOSTTY|ZELLIJ|WT)(_\w+)?)$/;

/** What a child with `tty` inherits. Its own `env` is laid over this. */
export function forTerminal(inherited: Environment): Environment {
  const kept = Object.entries(inherited).filter(([name]) => !OF_ANOTHER_TERMINAL.test(name));
  return { ...Object.fromEntries(kept), TERM: "xterm-256color", COLORTERM: "truecolor" };
}
