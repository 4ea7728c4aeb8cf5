import { messageOf } from "../../../../lib/errors.ts";
import { invalid } from "../../../../lib/rpc/refusals.ts";
import type { Range } from "./blocks.ts";
import type { MatchRequest, Pattern, SkipRequest } from "./match.ts";

const MAX_PATTERN_CHARACTERS = 1000;
const STAMPS = /\n[\d:.T-]{23}Z /g;

/** The functions of match.ts, wherever they run. */
export interface Matcher {
  matchingLines(request: MatchRequest): Promise<number[]>;
  bytesWithoutMatch(request: SkipRequest): Promise<number>;
}

export interface LineFilter {
  /** The numbers of the wanted lines in a block, from 0. `stamped` says whether they are as in a file. */
  match(bytes: Buffer, stamped: boolean): Promise<number[]>;
  /** How many bytes at that end of the range need not be looked at. */
  skip(range: Range, from: SkipRequest["from"]): Promise<number>;
}

function check({ source }: Pattern): void {
  if (source.length > MAX_PATTERN_CHARACTERS)
    throw invalid("BAD_PATTERN", `the pattern is over ${MAX_PATTERN_CHARACTERS} characters`);
  try {
    new RegExp(source);
  } catch (error) {
    throw invalid("BAD_PATTERN", `the pattern is not a JavaScript regular expression (${messageOf(error)})`);
  }
}

/**
 * With `mask`, the pattern sees only masked text. If it saw the secrets at all, even as a first pass, which lines came
 * back or how long that took would spell them out letter by letter.
 */
export function filterOf(pattern: Pattern, matcher: Matcher, mask?: (text: string) => string): LineFilter {
  check(pattern);
  if (!mask)
    return {
      match: (bytes, stamped) => matcher.matchingLines({ pattern, bytes, stamped }),
      skip: (range, from) => matcher.bytesWithoutMatch({ pattern, range, from }),
    };
  return {
    match(bytes, stamped) {
      // The stamps go first, since a variable may hold a date.
      const text = stamped ? `\n${bytes.toString()}`.replace(STAMPS, "\n").slice(1) : bytes.toString();
      return matcher.matchingLines({ pattern, bytes: Buffer.from(mask(text)), stamped: false });
    },
    skip: async () => 0,
  };
}
