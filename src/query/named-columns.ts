import type { TableConfig } from "../config/tables.js";
import type { Dependencies } from "../postgres/catalog/dependencies.js";
import type { QueryTree } from "../postgres/catalog/query-tree.js";

/** The ways to use a column without its plain name. `*` also multiplies, which errs on the safe side. */
const UNNAMED_USE = /(?<!\()\*|\*(?!\))|\b(natural|table)\b|\bu&/;

/**
 * The source columns whose names occur in a table's SQL; undefined if it may use others too. A new column that is not
 * among them cannot change the result: a view's columns were fixed when it was made.
 */
export function namedColumns(config: TableConfig, tree: QueryTree, dependencies: Dependencies): string[] | undefined {
  const { relations, indirect, composites } = dependencies;
  const sql = [config.query, config.where, ...Object.values(config.computed ?? {})].join(" ").toLowerCase();
  const usesRows = tree.readsWholeRow || relations.some(({ oid }) => composites.includes(oid));
  if (usesRows || indirect.length > 0 || UNNAMED_USE.test(sql)) return undefined;
  const names = new Set(relations.flatMap(({ columns }) => columns));
  return [...names].filter((name) => hasWord(sql, name.toLowerCase().replaceAll('"', '""')));
}

/** A digit before it may be a number: version 14 reads `1and` as two words. */
function hasWord(sql: string, word: string): boolean {
  for (let at = sql.indexOf(word); at >= 0; at = sql.indexOf(word, at + 1)) {
    if (!/[a-z_]/.test(sql.charAt(at - 1)) && !/\w/.test(sql.charAt(at + word.length))) return true;
  }
  return false;
}
