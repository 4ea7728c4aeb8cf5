// xterm.js styles itself with <style> elements, which the page's content security policy forbids. The policy allows the
// same rules through the CSS object model, so the document that xterm.js is given applies them in that way.

/** Applies the element's text as a style sheet until the signal fires. The element itself stays out of the page. */
function adopt(element: HTMLStyleElement, signal: AbortSignal): void {
  const sheet = new CSSStyleSheet();
  const update = (): void => sheet.replaceSync(element.textContent);
  const observer = new MutationObserver(update);
  observer.observe(element, { childList: true });
  update();
  document.adoptedStyleSheets = [...document.adoptedStyleSheets, sheet];
  signal.addEventListener("abort", () => {
    observer.disconnect();
    document.adoptedStyleSheets = document.adoptedStyleSheets.filter((other) => other !== sheet);
  });
}

export function documentWithSheets(signal: AbortSignal): Document {
  function appendChild(this: HTMLElement, child: Node): Node {
    if (child instanceof HTMLStyleElement) adopt(child, signal);
    else this.append(child);
    return child;
  }
  const createElement = (tag: string): HTMLElement =>
    Object.assign(document.createElement(tag), { appendChild });
  return new Proxy(document, {
    get(target, name) {
      const value: unknown = name === "createElement" ? createElement : Reflect.get(target, name);
      return typeof value === "function" ? value.bind(target) : value;
    },
  });
}
