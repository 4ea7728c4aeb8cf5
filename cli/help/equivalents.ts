// What people type who come from PM2, supervisorctl, systemctl or Compose, and what does that here.

const ELSEWHERE: Readonly<Record<string, string>> = {
  "list l ps avail list-units is-active pid":
    "`heartwood status` shows every child, and `heartwood ls` every instance",
  "jlist prettylist": "`heartwood status --json` prints every child as JSON",
  "monit monitor top watch":
    "`heartwood status --watch` stays on the screen, and `heartwood dashboard` has graphs",
  "describe desc info show inspect": "`heartwood why PATH` tells all about one child",
  "delete del rm":
    "`heartwood remove PATH` undoes an `add`; for a child of the config, take it out of the file and run `heartwood reload`",
  "tail log journal": "`heartwood logs -f PATH` follows a child's output",
  maintail: "`heartwood events -f` follows what the supervisor does",
  "flush clear reloadlogs logrotate":
    "logs rotate by themselves, as the config's `logs: {max_size, max_files}` says",
  "save dump":
    "there is nothing to save: the config and added children last. `heartwood startup` starts them at boot, and `heartwood export` prints them",
  resurrect: "`heartwood up -d` starts the config's children, and those that were added",
  "kill shutdown quit":
    "`heartwood down` stops everything, and `heartwood signal PATH SIG` signals one child",
  reread: "`heartwood reload --dry-run` shows what has changed in the config",
  "update daemon-reload apply":
    "`heartwood reload` applies a changed config, and `heartwood upgrade` moves to a new version",
  "enable disable unstartup":
    "`heartwood startup` starts a config at boot, and `enabled: false` in it keeps a child from starting",
  "reset reset-failed":
    "`heartwood start PATH` starts a child that is failed or in backoff, with a fresh restart budget",
  "run exec":
    "`heartwood up` runs the config, `heartwood add NAME -- COMMAND` one more program, and `heartwood job run NAME` a job",
  fg: "`heartwood attach PATH` joins a child's terminal, or its stdin and stdout",
  sendsignal: "`heartwood signal PATH SIG` signals a child",
  trigger: "`heartwood send PATH COMMAND` sends a child a command",
  "list-timers cron": "`heartwood jobs` shows what is scheduled",
  ecosystem: "`heartwood init` writes a config, and `heartwood import FILE` translates PM2's",
  config: "`heartwood validate` checks the config",
  "version -v": "`heartwood --version` prints the version",
};

function forFile(file: string): string | undefined {
  if (
    /(^|[\\/])(Procfile|process-compose\.ya?ml)$|(^|[\\/])ecosystem\.|\.config\.[cm]?js$|\.(json|conf|ini)$/.test(
      file,
    )
  )
    return `\`heartwood import ${file} > heartwood.yaml\` translates that file, and \`heartwood up -d\` runs it`;
  if (/\.ya?ml$/.test(file)) return `\`heartwood up -d -f ${file}\` runs that config`;
  const [, extension] = /\.([cm]?[jt]s|py|rb|sh)$/.exec(file) ?? [];
  if (extension === undefined) return undefined;
  const program = { py: "python3", rb: "ruby", sh: "sh" }[extension] ?? "node";
  return `\`heartwood add app -- ${program} ${file}\` supervises that program, and needs no config`;
}

/** For a command line that has failed. `refusal` is the code of the parser's error, or an RPC's reason. */
export function pointerFor(
  [command = "", operand = ""]: readonly string[],
  refusal: string,
): string | undefined {
  const known = Object.entries(ELSEWHERE).find(([words]) => words.split(" ").includes(command.toLowerCase()));
  if (known) return known[1];
  const ofFile = ["start", "up"].includes(command) && !operand.startsWith("-") && forFile(operand);
  if (ofFile) return ofFile;
  if (["start", "stop", "restart"].includes(command)) {
    const whole = `\`heartwood ${command} /\` ${command}s every child`;
    if (refusal === "NO_SUCH_CHILD" && operand === "all") return whole;
    if (refusal === "commander.excessArguments")
      return `it takes one path, which may be a subtree's: ${whole}`;
    if (refusal === "commander.missingArgument" && command !== "restart")
      return `${whole}, and \`heartwood ${command === "start" ? "up" : "down"}\` Heartwood itself`;
    if (refusal === "commander.missingArgument") return whole;
  }
  if (refusal !== "commander.excessArguments") return undefined;
  if (command === "reload") return "`heartwood restart --rolling PATH` restarts replicas one at a time";
  if (command === "up")
    return "`heartwood start PATH` starts one child, and `heartwood up -f FILE` another config";
  return command === "down" ? "`heartwood stop PATH` stops one child" : undefined;
}
