/**
 * A filter's constants may name the very rows that are to stay out of the lake, as in `email <> 'ana@example.org'`. So
 * the state holds only their digests, and a run finds their texts again in the query.
 */
import { digest } from "../../digest.js";
import { readNames } from "../../postgres/catalog/names.js";
import { descendants } from "../../postgres/catalog/nodes.js";
import { readQueryTree } from "../../postgres/catalog/query-tree.js";
import type { Connection } from "../../postgres/connection.js";
import { constantText } from "../tree/constants.js";
import { type Constant, rewrite, subterms, type Term } from "../tree/terms.js";
import { callsVolatile } from "./run-lookup.js";

/** Texts by their digests. */
export type Constants = Map<string, string>;

export function concealed(term: Term): Term {
  return rewrite(term, (it) => (isConcealable(it) ? { ...it, text: digest(it.text) } : it));
}

export function revealed(term: Term, constants: Constants): Term {
  return rewrite(term, (it) => (isConcealable(it) ? { ...it, text: constants.get(it.text) as string } : it));
}

export interface Query {
  connection: Connection;
  sql: string;
  analysis: object;
}

/** Spares a watch the search in every run. */
const known = new WeakMap<Query["analysis"], Map<string, Constants | undefined>>();

/** The texts that reveal `terms`, or undefined if the query cannot have given them. Call it inside a transaction. */
export async function constantsOf({ connection, sql, analysis }: Query, terms: Term[]): Promise<Constants | undefined> {
  const [found, id] = [known.get(analysis) ?? new Map(), JSON.stringify(terms)];
  if (!found.has(id)) {
    const isSafe = !(await callsVolatile(connection, terms));
    known.set(analysis, found.set(id, isSafe ? await findConstants(connection, sql, terms) : undefined));
  }
  return found.get(id);
}

async function findConstants(connection: Connection, sql: string, terms: Term[]): Promise<Constants | undefined> {
  const wanted = terms.flatMap(subterms).filter(isConcealable);
  const among = (texts: string[]): Constants | undefined => {
    const constants = new Map(texts.map((text) => [digest(text), text]));
    return wanted.every(({ text }) => constants.has(text)) ? constants : undefined;
  };
  // Most stand in the SQL as they are. Those of a view take the parse tree, which also goes to the server's log.
  const written = Array.from(
    sql.matchAll(/'((?:[^']|'')*)'|-?\d+/g),
    ([all, quoted]) => quoted?.replaceAll("''", "'") ?? all,
  );
  return among(written) ?? among(await treeConstants(connection, sql));
}

async function treeConstants(connection: Connection, sql: string): Promise<string[]> {
  const nodes = descendants([(await readQueryTree(connection, sql)).root]);
  const names = await readNames(connection, nodes);
  const constants = nodes.filter((node) => node.tag === "CONST" && !node.flag("constisnull"));
  return constants.flatMap((node) => constantText(node, names) ?? []);
}

/** Truth values and times name no one. */
function isConcealable(term: Term): term is Constant & { text: string } {
  return (
    term.kind === "constant" && term.text !== null && !/^(bool|date|timestamp(tz)?|interval)$/.test(term.type.name)
  );
}
