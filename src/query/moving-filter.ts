/** Finds a moving filter: a WHERE that reads the clock only in comparisons, joined by AND, OR and NOT. */

import type { ScanToken } from "libpg-query";
import type { TableConfig } from "../config/tables.js";
import { type Dependencies, readDependencies } from "../postgres/catalog/dependencies.js";
import { descendants } from "../postgres/catalog/nodes.js";
import type { QueryTree } from "../postgres/catalog/query-tree.js";
import type { Connection } from "../postgres/connection.js";
import { unfollowedInputs } from "./blind-spots.js";
import { atClock, type Clock, COMPARISONS, type Edge, filterText, type MovingFilter } from "./clock.js";
import type { Span } from "./sql-text.js";

const CLOCK_FUNCTIONS = ["now", "transaction_timestamp", "statement_timestamp", "clock_timestamp"];
const CLOCK_WORDS = new Map<string, Clock["type"]>([
  ["current_timestamp", "instant"],
  ["localtimestamp", "local"],
  ["current_date", "date"],
]);
const AFTER_WHERE = ["group", "having", "window", "order", "limit", "offset", "fetch", "for", ";"];
const MIRRORED = { "<": ">", "<=": ">=", ">": "<", ">=": "<=", "=": "=", "<>": "<>" } as const;

export interface FilterContext {
  connection: Connection;
  config: TableConfig;
  tree: QueryTree;
  dependencies: Dependencies;
  /** Indexes of the key's columns. */
  key: number[];
  /** The relations that `depends_on` names. */
  declared: number[];
  /** As `tree`, for other settings. */
  treeOf(config: TableConfig): Promise<QueryTree>;
}

/** Undefined unless the query, with that filter stopped, would have no input that the slot cannot see. */
export async function findMovingFilter(context: FilterContext): Promise<MovingFilter | undefined> {
  const { connection, config, dependencies } = context;
  const moving = await parseFilter(context);
  if (!moving) return undefined;
  const tree = await context.treeOf(atClock(config, moving, "2000-01-01Z"));
  const rest = await readDependencies(connection, tree, context.declared);
  // The search path may lead to a now() of the user's.
  const isBuiltIn = rest.functions.own.length === dependencies.functions.own.length;
  return isBuiltIn && [...unfollowedInputs(config, tree, rest)].length === 0 ? moving : undefined;
}

async function parseFilter({ config, tree, key }: FilterContext): Promise<MovingFilter | undefined> {
  const text = filterText(config);
  if (config.mode !== "cdc" || !text || !/now|timestamp|current_date/i.test(text) || !filtersRowByRow(tree, key))
    return undefined;
  const { scan } = await import("libpg-query");
  const tokens = (await scan(text)).tokens.filter(({ tokenName }) => !tokenName.endsWith("_COMMENT"));
  const where = config.query === undefined ? tokens : whereClause(tokens);
  const clocks = clocksIn(where);
  if (clocks.length === 0) return undefined;
  const edges: Edge[] = [];
  for (const test of testsIn(where).filter((it) => clocksIn(it).length > 0)) {
    const found = await edgesOf(test);
    if (!found) return undefined;
    edges.push(...found);
  }
  return { where: spanOf(where), clocks, edges };
}

/** Whether the query, given only some of the rows that pass its WHERE, gives the keys of all that those rows affect. */
function filtersRowByRow({ root }: QueryTree, key: number[]): boolean {
  const query = root.nodes("rtable")[0].node("subquery");
  const weighsRows = ["havingQual", "windowClause", "limitCount", "limitOffset", "setOperations"].some((it) =>
    query.has(it),
  );
  const targets = query.nodes("targetList");
  const keyNodes = descendants(key.map((index) => targets[index]));
  const multiplies = query.flag("hasAggs") && query.flag("hasTargetSRFs");
  return !weighsRows && !multiplies && !query.flag("hasDistinctOn") && keyNodes.every(({ tag }) => tag !== "AGGREF");
}

function wordOf(token: ScanToken | undefined): string {
  return token?.text.toLowerCase() ?? "";
}

function spanOf(tokens: ScanToken[]): Span {
  return { start: tokens[0].start, end: tokens[tokens.length - 1].end };
}

/** The places of the words that no brackets or CASE enclose. After a dot or AS, a key word is only a name. */
function outerWords(tokens: ScanToken[]): [place: number, word: string][] {
  let depth = 0;
  return tokens.flatMap((token, place): [number, string][] => {
    const word = wordOf(token);
    if (/^\w/.test(word) && [".", "as"].includes(wordOf(tokens[place - 1]))) return [];
    if (["(", "[", "case"].includes(word)) depth++;
    else if ([")", "]", "end"].includes(word)) depth--;
    else if (depth === 0) return [[place, word]];
    return [];
  });
}

function whereClause(tokens: ScanToken[]): ScanToken[] {
  const words = outerWords(tokens);
  const [start] = words.find(([, word]) => word === "where") ?? [tokens.length];
  const [end] = words.find(([place, word]) => place > start && AFTER_WHERE.includes(word)) ?? [];
  return tokens.slice(start + 1, end);
}

function clocksIn(tokens: ScanToken[]): Clock[] {
  return tokens.flatMap((_, place): Clock[] => {
    const at = (offset: number): string => wordOf(tokens[place + offset]);
    const span = (first: number, last: number): Span => spanOf(tokens.slice(place + first, place + last + 1));
    if (CLOCK_FUNCTIONS.includes(at(0)) && at(1) === "(" && at(2) === ")") {
      if (at(-1) === "." && at(-2) !== "pg_catalog") return [];
      return [{ ...span(at(-1) === "." ? -2 : 0, 2), type: "instant" }];
    }
    const type = at(-1) === "." ? undefined : CLOCK_WORDS.get(at(0));
    if (!type) return [];
    return [at(1) === "(" ? { ...span(0, 3), type, precision: Number(at(2)) } : { ...span(0, 0), type }];
  });
}

function withoutParentheses(tokens: ScanToken[]): ScanToken[] {
  const isEnclosed = wordOf(tokens[0]) === "(" && outerWords(tokens).length === 0;
  const isSubquery = ["select", "with", "values", "table"].includes(wordOf(tokens[1]));
  return isEnclosed && !isSubquery ? withoutParentheses(tokens.slice(1, -1)) : tokens;
}

/** The conditions that AND, OR and NOT join. */
function testsIn(given: ScanToken[]): ScanToken[][] {
  const tokens = withoutParentheses(given);
  let betweens = 0;
  const joints = outerWords(tokens).flatMap(([place, word]) => {
    if (word === "between") betweens++;
    else if (word === "and" && betweens > 0) betweens--;
    else if (word === "and" || word === "or") return place;
    return [];
  });
  if (joints.length > 0) return [-1, ...joints].flatMap((joint, at) => testsIn(tokens.slice(joint + 1, joints[at])));
  return wordOf(tokens[0]) === "not" ? testsIn(tokens.slice(1)) : [tokens];
}

interface Parsed {
  A_Expr?: { kind: string; name: { String: { sval: string } }[]; location: number; lexpr: Parsed; rexpr: Parsed };
  ColumnRef?: { fields: { String?: { sval: string } }[] };
  List?: { items: Parsed[] };
}

interface Operand {
  tokens: ScanToken[];
  parsed: Parsed;
}

/** Undefined unless the test is a comparison or a BETWEEN whose every clock is in a limit. */
async function edgesOf(tokens: ScanToken[]): Promise<Edge[] | undefined> {
  const { parse } = await import("libpg-query");
  const texts = ["select", ...tokens.map(({ text }) => text)];
  // The server may be of another version, and accept what this parser does not.
  const statement = (await parse(texts.join(" ")).catch(() => undefined))?.stmts?.[0].stmt;
  const [target] = (statement && "SelectStmt" in statement && statement.SelectStmt.targetList) || [];
  const test = (target && "ResTarget" in target ? (target.ResTarget.val as Parsed) : undefined)?.A_Expr;
  if (!test || test.name.length > 1) return undefined;
  const at = tokens.findIndex(
    (_, place) => Buffer.byteLength(texts.slice(0, place + 1).join(" ")) + 1 === test.location,
  );
  const left = { tokens: tokens.slice(0, at), parsed: test.lexpr };

  const operator = COMPARISONS.find((it) => it === test.name[0].String.sval);
  if (test.kind === "AEXPR_OP" && operator && test.lexpr)
    return edgeOf(left, operator, { tokens: tokens.slice(at + 1), parsed: test.rexpr });
  if (test.kind !== "AEXPR_BETWEEN" && test.kind !== "AEXPR_NOT_BETWEEN") return undefined;
  const rest = tokens.slice(at + (test.kind === "AEXPR_BETWEEN" ? 1 : 2)).filter((it) => wordOf(it) !== "asymmetric");
  const [and] = outerWords(rest).find(([, word]) => word === "and") as [number, string];
  const [low, high] = test.rexpr.List?.items ?? [];
  const lower = edgeOf(left, ">=", { tokens: rest.slice(0, and), parsed: low });
  const upper = edgeOf(left, "<=", { tokens: rest.slice(and + 1), parsed: high });
  return lower && upper && [...lower, ...upper];
}

function edgeOf(value: Operand, operator: Edge["operator"], limit: Operand): Edge[] | undefined {
  const [valueMoves, limitMoves] = [value, limit].map(({ tokens }) => clocksIn(tokens).length > 0);
  if (valueMoves) return limitMoves ? undefined : edgeOf(limit, MIRRORED[operator], value);
  if (!limitMoves) return [];
  if (/"(ColumnRef|SubLink|RowExpr)":/.test(JSON.stringify(limit.parsed))) return undefined;
  const [name, field] = value.parsed.ColumnRef?.fields ?? [];
  const column = (field ?? name)?.String?.sval;
  return [{ value: spanOf(value.tokens), operator, limit: spanOf(limit.tokens), ...(column && { column }) }];
}
