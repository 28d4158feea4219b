/** Any name as YAML that stays on one line, so that it can be commented out and back in. */

const UNPRINTABLE = /[\p{Cc}\u2028\u2029\ufeff\ufffe\uffff]/gu;

/** A mapping's key, in which `${…}` is not expanded. */
export function key(text: string): string {
  if (/^[a-z_/][\w./-]*$/i.test(text) && !/^(true|false|null)$/i.test(text)) return text;
  return comment(text) === text ? `'${text.replaceAll("'", "''")}'` : comment(JSON.stringify(text));
}

export function value(text: string): string {
  return key(unexpanded(text));
}

export function list(items: string[]): string {
  return `[${items.map(value).join(", ")}]`;
}

/** `name:` with several lines of text. */
export function block(name: string, lines: string[]): string[] {
  if (lines.some((line) => comment(line) !== line)) return [`${name}: ${value(lines.join("\n"))}`];
  return [`${name}: |`, ...indent(unexpanded(lines.join("\n")).split("\n"))];
}

export function comment(text: string): string {
  return text.replace(UNPRINTABLE, (character) => `\\u${character.charCodeAt(0).toString(16).padStart(4, "0")}`);
}

export function indent(lines: string[], prefix = "  "): string[] {
  return lines.map((line) => line && prefix + line);
}

function unexpanded(text: string): string {
  return text.replace(/\$\{\w+(?::-[^}]*)?\}/g, "$$$&");
}
