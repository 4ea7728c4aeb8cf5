// Finds a $NAME that was surely meant as ${NAME}. It is no error, since a value may hold any text.
import type { Command, ExecutionContext } from "./types.ts";

const ALWAYS_SET = ["HOME", "PATH", "PWD", "USER"];

type Program = Pick<ExecutionContext, "env" | "cwd"> & {
  readonly command: Command | null;
  readonly port?: number | null;
  readonly listen?: readonly string[];
};

/**
 * Each is a sentence that begins with the program's key. The maps of variables that are `searched` already are skipped,
 * so that one that thousands of children share is searched once.
 */
export function bareNamesIn(
  { command, cwd, env, port, listen }: Program,
  searched = new Set<object>(),
): string[] {
  const maps = env.flatMap((layer) => ("values" in layer ? [layer.values] : []));
  const values = maps.filter((map) => !searched.has(map)).flatMap((map) => Object.entries(map));
  for (const map of maps) searched.add(map);
  const isKnown = (name: string): boolean =>
    ALWAYS_SET.includes(name) ||
    (name === "PORT" && Boolean(port || listen?.length)) ||
    maps.some((map) => Object.hasOwn(map, name));
  // A word with a space in it may be a script for a shell.
  const words = Array.isArray(command) ? command.filter((word) => !/\s/.test(word)) : [];
  const texts: (readonly [key: string, text: string])[] = [
    ...values.map(([name, text]) => [`env.${name}`, text] as const),
    ...words.map((word) => ["command", word] as const),
    ["cwd", cwd],
  ];
  return texts.flatMap(([key, text]) =>
    [...text.matchAll(/\$([A-Za-z_]\w*)/g)]
      .filter(([, name = ""]) => isKnown(name))
      .map(([, name]) => `${key} has $${name}, which stays as it is; \${${name}} is filled in`),
  );
}
