/**
 * The fingerprint is read at every run, so it is cheap and coarse: any new operator or enum label changes it. A
 * `Meaning` is read only with an analysis, and holds just what gives an unchanged row its result. Where the fingerprint
 * differs and the meaning holds, the DDL changed no such result.
 */
import { digest } from "../../digest.js";
import type { Connection } from "../connection.js";
import type { FunctionUse } from "./functions.js";
import { type Node, oidsIn } from "./nodes.js";
import { FIRST_USER_OID } from "./oids.js";
import type { QueryTree } from "./query-tree.js";

export interface Meaning {
  /** A digest of what its names resolved to, and of all that can decide those that are resolved as it runs. */
  expressions: string;
  /** Under some of the fingerprint's keys, the parts that must stay. More may come. */
  parts: Record<string, string[] | undefined>;
}

export interface MeaningOf {
  tree: QueryTree;
  functions: FunctionUse;
  relations: number[];
  types: number[];
  /** Relations that may serve as types, by `%TYPE` or their row type, so that a column's length can cut or round. */
  templates: number[];
}

interface Entries {
  resolvers: string[];
  types: { oid: number; name: string; base: number; parts: string[] }[];
  relations: {
    oid: number;
    identity: string;
    columns: [identity: string, type: number, collation: number, modifier: number][];
  }[];
}

const TEXT = 25;
/** varchar is text to every built-in function, and so are their arrays. */
const AS_TEXT: Record<string, number | undefined> = { 1043: TEXT, 1015: 1009 };

/** tsvector, tsquery, regconfig and regdictionary. */
const SEARCH_TYPES = [3614, 3615, 3734, 3769];
const SEARCHES_TEXT = /ts(vector|query)|\bts_|unaccent|@@/i;
/** The ways to list an enum's labels, or to try a text as one and carry on if it is not. */
const SEES_LABELS =
  /enum_(range|first|last)|pg_enum|_valid\b|json_(value|query|table)|\b(exception|except|catch|eval)\b/i;
/** Those that IN, CASE, BETWEEN, LIKE and SIMILAR TO stand for. */
const UNWRITTEN_OPERATORS = "<> <= >= !~~*";

/** These name columns or pass a value on, and resolve no function. Columns have parts of their own. */
const PASSIVE_TAGS = /^(VAR|TARGETENTRY|RANGETBLENTRY|RTEPERMISSIONINFO|ALIAS|ARRAYCOERCEEXPR|CASETESTEXPR)$/;
/** A length that matters is the argument of a cast's function. */
const PASSIVE_FIELDS = /location|stmt_len|list_(start|end)|typmod|constraintDeps/i;

/** Call it in the transaction that read the tree. */
export async function readMeaning(connection: Connection, query: MeaningOf): Promise<Meaning> {
  const { tree, functions, templates } = query;
  const code = [...functions.names, functions.bodies].join(" ");
  const searchesText = SEARCHES_TEXT.test(code) || oidsIn(tree.nodes, /type/).some((it) => SEARCH_TYPES.includes(it));
  const seesLabels = SEES_LABELS.test(code) || tree.nodes.some(({ tag }) => tag === "JSONEXPR");
  // A query that calls nothing and compares nothing only copies bytes.
  const onlyCopies = functions.names.length === 0 && !tree.combinesRows;
  const [{ resolvers, types, relations }] = await readEntries(connection, query, { searchesText, onlyCopies });

  const storedAs = (oid: number): number => {
    const { base, name } = types.find((type) => type.oid === oid) ?? {};
    return base ? storedAs(base) : onlyCopies && name === "citext" ? TEXT : (AS_TEXT[oid] ?? oid);
  };
  const parts: Meaning["parts"] = {};
  for (const type of types) parts[`type ${type.oid}`] = type.parts;
  for (const { oid, identity, columns } of relations) {
    parts[`identity ${oid}`] = [identity];
    parts[`columns ${oid}`] = columns.map((column) => {
      if (templates.includes(oid)) return digest(column);
      const [identity, type, collation] = column;
      // The user's functions may take any type, and ask which it is.
      return digest([identity, functions.own.length > 0 ? type : storedAs(type), onlyCopies || collation]);
    });
  }
  const namedTypes = functions.types.toSorted();
  const labels = seesLabels ? types.flatMap((type) => type.parts.slice(1)) : [];
  return { expressions: digest([resolved(tree.root), resolvers, namedTypes, labels]), parts };
}

/** Whether a difference at this key of the fingerprint leaves the result of each unchanged row as it was. */
export function keepsMeaning(before: Meaning | undefined, after: Meaning | undefined, key: string): boolean {
  if (!before || before.expressions !== after?.expressions) return false;
  if (/^(expressions$|function )/.test(key)) return true;
  const [was, is] = [before.parts[key], after.parts[key]];
  // Whatever ceased to use a type has a key of its own.
  if (!is) return key.startsWith("type ");
  return was?.every((part) => is.includes(part)) ?? false;
}

/** The functions, operators, casts, collations and constants that Postgres chose, in their order. */
function resolved(node: Node): unknown[] {
  const isPassive =
    PASSIVE_TAGS.test(node.tag) || (node.tag === "RELABELTYPE" && node.number("resulttype") < FIRST_USER_OID);
  const fields = [...(isPassive ? [] : node.fields)].flatMap(([name, value]) => {
    const words = PASSIVE_FIELDS.test(name) ? [] : [value].flat().filter((it) => typeof it === "string");
    return words.map((word) => `${node.tag} ${name} ${(/type/i.test(name) && AS_TEXT[word]) || word}`);
  });
  return [...fields, ...node.children().flatMap(resolved)];
}

/**
 * `resolvers` are what the tree cannot show. Some built-in functions cast their argument as they run, as `to_json` does,
 * or compare it by its type's operators. A function's body is parsed at each call, so whatever it could name counts.
 *
 * A label or a replica identity that is changed and restored has another `xmin`; the WAL may hold keys that it hid. A
 * retyped primary key is a new constraint on the same file, which no dropped one can be.
 */
function readEntries(
  connection: Connection,
  query: MeaningOf,
  { searchesText, onlyCopies }: { searchesText: boolean; onlyCopies: boolean },
): Promise<Entries[]> {
  const { functions, relations, types } = query;
  const own = `oid >= ${FIRST_USER_OID}`;
  const reached = (type: string): string =>
    `(${type} between 1 and ${FIRST_USER_OID - 1} or ${type} in (table reached))`;
  return connection.prepared<Entries>(
    `with used as (select unnest(array[oid, typarray]) as oid from pg_type where oid = any($1::oid[]) and not $6::bool),
          reached as (table used union select casttarget from pg_cast
                      where castcontext = 'i' and (castsource < ${FIRST_USER_OID} or castsource in (table used)))
     select
         array(select p.oid || ' ' || p.xmin || ' ' || nspname
               from pg_proc as p join pg_namespace as n on n.oid = pronamespace where p.oid = any($3::oid[])
               union all
               select oid || ' ' || xmin from pg_cast
               where ${own} and ${reached("castsource")}
                 and (casttarget < ${FIRST_USER_OID} or $4::text <> '' and ${reached("casttarget")})
               union all
               select oid || ' ' || xmin from pg_operator
               where ${own} and (array[oprleft, oprright] && array(select oid from used where oid > 0)
                                 or strpos($4::text, oprname) > 0 and (${reached("oprleft")} or ${reached("oprright")}))
               union all
               select oid || ' ' || xmin from pg_collation where ${own} and strpos(lower($4::text), lower(collname)) > 0
               union all
               select count(*) || ' ' || sum(xmin::text::int8) from pg_ts_config_map having $5::bool
               union all
               select count(*) || ' ' || sum(xmin::text::int8) from pg_ts_dict having $5::bool
               union all
               select name || current_setting(name)
               from unnest(array['lc_numeric', 'lc_time', 'default_text_search_config']) as name
               order by 1) as resolvers,
         array(select json_build_object('oid', t.oid::int8, 'name', typname, 'base', typbasetype::int8, 'parts',
                   t.xmin || ' ' || nspname
                   || array(select oid || ' ' || xmin from pg_enum where enumtypid = t.oid order by oid))
               from pg_type as t join pg_namespace as n on n.oid = typnamespace
               where t.oid = any($1::oid[]) order by t.oid) as types,
         array(select json_build_object('oid', c.oid::int8,
                   'identity', concat_ws(' ', relreplident, (
                       select string_agg(concat_ws(' ', indkey, indimmediate, i.relfilenode,
                                                   case when indisreplident then x.xmin end), ' ' order by indisprimary)
                       from pg_index as x join pg_class as i on i.oid = indexrelid
                       where indrelid = c.oid and (indisprimary or indisreplident))),
                   'columns', array(
                       select json_build_array(
                           concat_ws(' ', attnum, attname, attgenerated, case when attgenerated <> '' then
                               (select xmin from pg_attrdef where adrelid = c.oid and adnum = attnum) end),
                           atttypid::int8, attcollation::int8, atttypmod)
                       from pg_attribute where attrelid = c.oid and attnum > 0 and not attisdropped order by attnum))
               from pg_class as c where c.oid = any($2::oid[])) as relations`,
    [
      types,
      relations,
      functions.own,
      functions.bodies && `${functions.bodies} ${UNWRITTEN_OPERATORS}`,
      searchesText,
      onlyCopies,
    ],
  );
}
