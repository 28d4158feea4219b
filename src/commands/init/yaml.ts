/** Any name as YAML that stays on one line, so that it can be commented out and back in. */
import { stringify } from "yaml";

const ONE_LINE = {
  collectionStyle: "flow",
  flowCollectionPadding: false,
  lineWidth: 0,
  doubleQuotedAsJSON: true,
  singleQuote: true,
  // Also quotes `<<`, which as a key would be a merge.
  compat: "yaml-1.1",
} as const;

const UNPRINTABLE = /[\p{Cc}\u2028\u2029\ufeff\ufffe\uffff]/gu;

/** A mapping's key, in which `${…}` is not expanded. */
export function key(text: string): string {
  // Quoted as an item of a [list], where the rules are strictest, so that the result fits anywhere.
  const defaultStringType = comment(text) === text ? "PLAIN" : "QUOTE_DOUBLE";
  return comment(stringify([text], { ...ONE_LINE, defaultStringType }).slice(1, -2));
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
