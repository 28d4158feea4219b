/**
 * Which source column each column of a query shows, so that past rows can follow a rename. One table can be joined in
 * several ways, as a parcel's sender and as its receiver. So an origin also has the route from the key's table: the
 * conditions that join each table on the way. It holds no names, since those are what a rename changes.
 */
import { digest } from "../digest.js";
import { descendants, type Node } from "../postgres/catalog/nodes.js";
import type { QueryTree } from "../postgres/catalog/query-tree.js";
import { ENTRY } from "./tree/scope.js";

/** What tells one condition from another, beside its columns. */
const MEANING = ["opno", "funcid", "boolop", "nulltesttype", "constvalue", "relid", "varattno"];

/** One SELECT, with the routes of its FROM items by their numbers. */
interface Level {
  query: Node;
  routes: Map<number, string>;
}

/** `<relation>.<attribute number>`, then the route unless it is the key's own table. Undefined for a computed column. */
export function originsOf({ root, columns }: QueryTree, key: number[]): (string | undefined)[] {
  const anchor = key.find((index) => columns[index].tableID > 0);
  return columns.map(({ tableID, columnID }, index) => {
    if (tableID === 0) return undefined;
    const route = routeTo(root, index + 1, anchor === undefined ? undefined : anchor + 1, [], true);
    return `${tableID}.${columnID}${route && ` ${digest(route)}`}`;
  });
}

/** `anchor` is the column that shows the key. `isMain`: this query gives the rows, so its filters are no part of a route. */
function routeTo(query: Node, column: number, anchor: number | undefined, outer: Level[], isMain: boolean): string {
  const shown = (place: number | undefined): Node | undefined =>
    place === undefined ? undefined : variableOf(query.nodes("targetList")[place - 1]?.node("expr"), query);
  const [variable, keyVariable] = [shown(column), shown(anchor)];
  if (!variable) return "";
  const levels = [{ query, routes: new Map<number, string>() }, ...outer];
  const first = findRoutes(levels, keyVariable?.number("varno"), isMain);
  const number = variable.number("varno");
  const route = levels[0].routes.get(number) ?? "";

  const entry = query.nodes("rtable")[number - 1];
  const around = entry.number("rtekind") === ENTRY.cte ? levels.slice(entry.number("ctelevelsup")) : levels;
  const inner =
    entry.number("rtekind") === ENTRY.cte
      ? around[0].query
          .nodes("cteList")
          .find((it) => it.text("ctename") === entry.text("ctename"))
          ?.node("ctequery")
      : entry.number("rtekind") === ENTRY.subquery && entry.node("subquery");
  if (!inner) return route;
  const innerAnchor = keyVariable?.number("varno") === number ? keyVariable.number("varattno") : undefined;
  return route + routeTo(inner, variable.number("varattno"), innerAnchor, around, isMain && number === first);
}

/** Goes from one FROM item to those joined with it, giving each the conditions that it completes. Returns the first. */
function findRoutes(levels: Level[], anchor: number | undefined, isMain: boolean): number {
  const [{ query, routes }] = levels;
  const from = joinsIn(query.node("jointree"));
  const left = from.filter(({ tag }) => tag === "RANGETBLREF").map((it) => it.number("rtindex"));
  const conditions = from.flatMap((it) => (it.tag === "RANGETBLREF" ? [] : it.nodes("quals").flatMap(conjunctsOf)));
  const completedBy = (item: number): Node[] =>
    conditions.filter((condition) => {
      const items = itemsIn(condition, query);
      return items.includes(item) && items.every((other) => other === item || routes.has(other));
    });
  const isJoined = (item: number): boolean => completedBy(item).some((it) => new Set(itemsIn(it, query)).size > 1);
  const first = anchor ?? left[0];
  for (let item = first; left.includes(item); item = left.find(isJoined) ?? left[0]) {
    left.splice(left.indexOf(item), 1);
    const texts = completedBy(item).map((condition) => textOf(condition, levels));
    let route = isMain && item === first ? "" : digest(texts.sort());
    // Two items with the same conditions differ only by their order.
    while ([...routes.values()].includes(route)) route += "+";
    routes.set(item, route);
  }
  return first;
}

function joinsIn(node: Node): Node[] {
  return [
    node,
    ...node
      .children()
      .filter(({ tag }) => /^(FROMEXPR|JOINEXPR|RANGETBLREF)$/.test(tag))
      .flatMap(joinsIn),
  ];
}

function conjunctsOf(node: Node): Node[] {
  return node.tag === "BOOLEXPR" && node.text("boolop") === "and" ? node.nodes("args").flatMap(conjunctsOf) : [node];
}

/** The column of a FROM item that an expression is, if it is one. */
function variableOf(node: Node | undefined, query: Node): Node | undefined {
  if (node?.tag !== "VAR" || node.number("varlevelsup") > 0 || node.number("varattno") <= 0) return undefined;
  const entry = query.nodes("rtable")[node.number("varno") - 1];
  const list = { [ENTRY.join]: "joinaliasvars", [ENTRY.group]: "groupexprs" }[entry.number("rtekind")];
  return list ? variableOf(entry.nodes(list)[node.number("varattno") - 1], query) : node;
}

/** The FROM items that a condition mentions, also from within its subqueries. */
function itemsIn(node: Node, query: Node, depth = 0): number[] {
  if (node.tag !== "VAR")
    return node.children().flatMap((it) => itemsIn(it, query, depth + Number(node.tag === "QUERY")));
  return node.number("varlevelsup") === depth ? [(variableOf(node, query) ?? node).number("varno")] : [];
}

function textOf(condition: Node, levels: Level[]): string {
  const texts = descendants([condition]).map((node) => {
    const level = node.tag === "VAR" ? levels[node.number("varlevelsup")] : undefined;
    const route = level?.routes.get((variableOf(node, level.query) ?? node).number("varno"));
    return JSON.stringify([node.tag, route, ...MEANING.map((field) => node.fields.get(field))]);
  });
  // Either side of an equality may come first.
  return texts.sort().join();
}
