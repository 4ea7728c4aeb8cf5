const REFERENCE = /\$\$\{|\$\{([A-Za-z_]\w*)(?::-([^}]*))?\}|\$\{/g;

/** The variables themselves, or what looks one up. */
export type Values = Readonly<Record<string, string | undefined>> | ((name: string) => string | undefined);

class UnsetVariableError extends Error {
  constructor(name: string) {
    super(`\${${name}} is not set; set it, or give it a default as in \${${name}:-value}`);
  }
}

/** The name as the environment spells it. On Windows, Path and PATH are one variable. */
export function spellingIn(env: object, name: string): string {
  if (process.platform !== "win32") return name;
  return Object.keys(env).findLast((known) => known.toUpperCase() === name.toUpperCase()) ?? name;
}

export function valueIn(env: Values, name: string): string | undefined {
  if (typeof env === "function") return env(name);
  const spelling = spellingIn(env, name);
  return Object.hasOwn(env, spelling) ? env[spelling] : undefined;
}

/** Fills in ${VAR} and ${VAR:-default}. As in a shell, the default also stands in for an empty value. */
export function fillIn(template: string, env: Values): string {
  return template.replace(REFERENCE, (whole, name: string | undefined, fallback: string | undefined) => {
    if (name === undefined) return whole === "$${" ? "${" : whole;
    const value = valueIn(env, name);
    if (fallback !== undefined) return value || fallback;
    if (value === undefined) throw new UnsetVariableError(name);
    return value;
  });
}

/** Fills in only the variables that `env` has, and leaves the other references as they are written. */
export function fillInKnown(template: string, env: Readonly<Record<string, string>>): string {
  return template.replace(REFERENCE, (whole, name: string | undefined) =>
    name !== undefined && valueIn(env, name) !== undefined ? fillIn(whole, env) : whole,
  );
}

/** Whether every "${" begins a reference or is escaped. */
export function isWellFormed(template: string): boolean {
  // It stops at the first bad one, since each that is not closed costs a search to the end.
  for (const [whole, , fallback] of template.matchAll(REFERENCE))
    if (whole === "${" || fallback?.includes("${")) return false;
  return true;
}

/** The template that `fillIn` turns into exactly this text. */
export function literal(text: string): string {
  return text.replaceAll("${", () => "$${");
}
