/** ASCII only, so that it means the same in whatever encoding a shell saves it. */
export function xml(text: string): string {
  return text.replace(/[<>&]|[^ -~]/gu, (character) => `&#${character.codePointAt(0)};`);
}
