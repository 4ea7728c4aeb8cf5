import JSON5 from "json5";
import { LineCounter } from "yaml";
import { inlineAliases, parseBounded, YamlError } from "../../lib/config/bounded-yaml.ts";
import { readText } from "../../lib/config/text.ts";
import { ambiguities, syntaxIssue } from "../../lib/config/yaml-errors.ts";
import { codeOf, messageOf } from "../../lib/errors.ts";
import { CommandError, EXIT } from "../exit.ts";

export interface Source {
  /** An absolute path. */
  readonly file: string;
  readonly text: string;
}

export function sourceError(place: string, why: string): CommandError {
  return new CommandError(`${place}: ${why}`, EXIT.usage);
}

export function readSource(file: string): Source {
  try {
    return { file, text: readText(file) };
  } catch (error) {
    const problem = { ENOENT: "there is no such file", EISDIR: "it is a folder" }[codeOf(error) ?? ""];
    throw sourceError(file, `it cannot be read: ${problem ?? messageOf(error)}`);
  }
}

export function parseYamlSource({ file, text }: Source): unknown {
  const lines = new LineCounter();
  try {
    const document = parseBounded(text, lines);
    const issue = syntaxIssue(document, text) ?? ambiguities(document, text, lines)[0];
    if (issue) throw new YamlError(issue.offset, issue.text);
    inlineAliases(document);
    return document.toJS();
  } catch (error) {
    const place = error instanceof YamlError ? `${file}:${lines.linePos(error.offset).line}` : file;
    throw sourceError(place, messageOf(error));
  }
}

/** PM2 also takes what JavaScript allows: comments, single quotes, bare keys and trailing commas. */
export function parseJsonSource({ file, text }: Source): unknown {
  try {
    return JSON5.parse(text);
  } catch (error) {
    // The parser's message quotes a character, which may be part of a secret.
    const [, character, line, column] = /(?:'(.*)')? at (\d+):(\d+)$/.exec(messageOf(error)) ?? [];
    const cause = /^[A-Za-z_$]$/.test(character ?? "")
      ? "a value is a word with no quotes, or code, which is executed only in a .js file; or a comma is missing"
      : `${character ? "a comma, bracket or quote is missing or extra" : "it is cut short"} at column ${column}`;
    throw sourceError(`${file}:${line}`, `this is not valid JSON: ${cause}`);
  }
}
