/** The generated enums spell our own words in capitals. */
export function capitals<Word extends string>(word: Word): Uppercase<Word> {
  return word.toUpperCase() as Uppercase<Word>;
}

/** The word that has this code in the enum. Undefined for a code that only a newer version knows. */
export function wordOf<Word extends string>(
  words: readonly Word[],
  codes: Readonly<Record<Uppercase<NoInfer<Word>>, number>>,
  code: number,
): Word | undefined {
  return words.find((word) => codes[capitals(word)] === code);
}
