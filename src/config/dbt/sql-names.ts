/**
 * Finds the names in SQL, outside its strings and comments. dbt writes each relation's name in full, so no parser is
 * needed, and an idle run loads none. https://www.postgresql.org/docs/current/sql-syntax-lexical.html
 */

interface Token {
  text: string;
  start: number;
  end: number;
}

/** Identifiers with dots between them. */
export interface DottedName {
  /** As the catalog has them: without their quotes, or else in lower case. */
  parts: string[];
  tokens: Token[];
  /** The tokens on either side, in lower case. */
  before: string;
  after: string;
}

const LETTER = String.raw`A-Za-z_\u0080-\uffff`;
const TOKEN = [
  String.raw`--[^\r\n]*|/\*`,
  String.raw`[eE]'(?:[^'\\]|\\[^]|'')*'|'[^']*'|(\$(?:[${LETTER}][${LETTER}\d]*)?\$)[^]*?\1`,
  String.raw`(?:"[^"]*")+|[${LETTER}][${LETTER}\d$]*|[^ \t\r\n\f\v]`,
].join("|");
const IDENTIFIER = new RegExp(`^(?:".+"|[${LETTER}][${LETTER}\\d$]*)$`, "s");

/** The reserved words that can follow a table in a FROM clause. Any other word there is its alias. */
const AFTER_TABLE =
  /^(where|join|inner|left|right|full|cross|natural|on|using|group|having|window|order|limit|offset|fetch|for|union|intersect|except|tablesample)$/;

export function namesIn(sql: string): DottedName[] {
  const tokens = [...tokensIn(sql)];
  const isIdentifier = (at: number): boolean => IDENTIFIER.test(tokens[at]?.text ?? "");
  const wordAt = (at: number): string => tokens[at]?.text.toLowerCase() ?? "";
  const names: DottedName[] = [];
  for (let at = 0; at < tokens.length; at++) {
    if (!isIdentifier(at)) continue;
    const [before, own] = [wordAt(at - 1), [tokens[at]]];
    for (; tokens[at + 1]?.text === "." && isIdentifier(at + 2); at += 2) own.push(tokens[at + 2]);
    names.push({ parts: own.map(({ text }) => unquoted(text)), tokens: own, before, after: wordAt(at + 1) });
  }
  return names;
}

/** For the name of a table in a FROM clause. */
export function hasAlias({ after }: DottedName): boolean {
  return IDENTIFIER.test(after) && !AFTER_TABLE.test(after);
}

/** The columns of a list such as `id, "Day"`; undefined if it holds any other expression. */
export function columnsIn(list: unknown): string[] | undefined {
  const items = [list].flat();
  if (!items.every((item) => typeof item === "string")) return undefined;
  const texts = Array.from(tokensIn(items.join("\n,")), ({ text }) => text);
  const isList = texts.length % 2 === 1 && texts.every((text, at) => (at % 2 ? text === "," : IDENTIFIER.test(text)));
  return isList ? texts.filter((text) => text !== ",").map(unquoted) : undefined;
}

function unquoted(text: string): string {
  return text.startsWith('"')
    ? text.slice(1, -1).replaceAll('""', '"')
    : text.replace(/[A-Z]+/g, (letters) => letters.toLowerCase());
}

function* tokensIn(sql: string): Generator<Token> {
  const pattern = new RegExp(TOKEN, "g");
  for (let match = pattern.exec(sql); match; match = pattern.exec(sql)) {
    const [text] = match;
    if (text === "/*") pattern.lastIndex = endOfComment(sql, match.index);
    else if (!text.startsWith("--")) yield { text, start: match.index, end: pattern.lastIndex };
  }
}

/** Such comments nest. */
function endOfComment(sql: string, start: number): number {
  let depth = 0;
  for (const { 0: mark, index } of sql.slice(start).matchAll(/\/\*|\*\//g)) {
    depth += mark === "/*" ? 1 : -1;
    if (depth === 0) return start + index + 2;
  }
  return sql.length;
}
