/** What the numbers in a parse tree stand for. */
import type { Connection } from "../connection.js";
import type { QualifiedName } from "../sql.js";
import { type Node, oidsIn } from "./nodes.js";
import { COLLATION_FIELDS } from "./query-tree.js";

export interface FunctionEntry extends QualifiedName {
  /** Whether a null argument makes the result null. */
  strict: boolean;
  immutable: boolean;
}

export interface OperatorEntry extends QualifiedName {
  operands: [left: number, right: number];
  /** The B-tree operator family in which it means "equal", if there is one. */
  family: number | null;
  negator: number;
}

export interface TableEntry {
  /** The table and all its partitions or children. */
  family: number[];
  /** By column number. */
  columns: Record<number, string>;
  /** The columns that a validated constraint keeps from being null, throughout the family. */
  notNull: string[];
  /** Whether the role may select every row from it directly, and not only through a view. */
  readable: boolean;
}

/** Each by oid. */
export interface Names {
  types: Record<number, QualifiedName>;
  /** By type, then by value. */
  enumLabels: Record<number, Record<number, string> | undefined>;
  /** By composite type or domain over one, then by number. */
  fields: Record<number, Record<number, string> | undefined>;
  collations: Record<number, QualifiedName & { deterministic: boolean }>;
  functions: Record<number, FunctionEntry>;
  operators: Record<number, OperatorEntry>;
  tables: Record<number, TableEntry>;
  encoding: string;
}

export async function readNames(connection: Connection, nodes: Node[]): Promise<Names> {
  const byOid = (select: string): string =>
    `(select coalesce(jsonb_object_agg(oid, to_jsonb(entry) - 'oid'), '{}') from (${select}) as entry)`;
  const schema = (namespace: string): string => `(select nspname from pg_namespace where oid = ${namespace}) as schema`;
  const unvalidated = "select from pg_constraint where conrelid = attrelid and contype = 'n' and not convalidated";
  return connection.one<Names>(
    `select
         ${byOid(`select oid, ${schema("typnamespace")}, typname as name from pg_type where oid = any($1)`)} as types,
         (select coalesce(jsonb_object_agg(enumtypid, labels), '{}')
          from (select enumtypid, jsonb_object_agg(oid, enumlabel) as labels
                from pg_enum where enumtypid = any($1) group by enumtypid) as enums) as "enumLabels",
         (with recursive based (root, oid) as (
              select oid, oid from unnest($1::oid[]) as oid
              union select root, typbasetype from based join pg_type using (oid))
          select coalesce(jsonb_object_agg(root, (select jsonb_object_agg(attnum, attname) from pg_attribute
                                                  where attrelid = typrelid)), '{}')
          from based join pg_type using (oid) where typrelid <> 0) as fields,
         ${byOid(`
             select oid, ${schema("collnamespace")}, collname as name, collisdeterministic as deterministic
             from pg_collation where oid = any($2)`)} as collations,
         ${byOid(`
             select oid, ${schema("pronamespace")}, proname as name, proisstrict as strict, provolatile = 'i' as immutable
             from pg_proc where oid = any($3)`)} as functions,
         ${byOid(`
             select oid, ${schema("oprnamespace")}, oprname as name, array[oprleft, oprright]::int8[] as operands,
                    oprnegate::int8 as negator,
                    (select min(amopfamily::int8) from pg_amop join pg_am as am on am.oid = amopmethod
                     where amopopr = o.oid and amname = 'btree' and amopstrategy = 3
                       and (select proisstrict from pg_proc where oid = oprcode)) as family
             from pg_operator as o
             where oid = any($4 || array(select oprnegate from pg_operator where oid = any($4)))`)} as operators,
         ${byOid(`
             with recursive member (root, oid) as (
                 select oid, oid from unnest($5::oid[]) as oid
                 union
                 select root, inhrelid from pg_inherits join member on inhparent = member.oid)
             select c.oid, family::int8[],
                    (select jsonb_object_agg(attnum, attname) from pg_attribute where attrelid = c.oid) as columns,
                    array(select attname from pg_attribute where attrelid = any(family) group by attname
                          having bool_and(attnotnull and not exists (${unvalidated} and attnum = any(conkey)))) as "notNull",
                    has_table_privilege(c.oid, 'select') and has_schema_privilege(relnamespace, 'usage')
                        and not row_security_active(c.oid) as readable
             from (select root, array_agg(oid order by oid) as family from member group by root) as families
             join pg_class as c on c.oid = root`)} as tables,
         getdatabaseencoding() as encoding`,
    [/type(s|id)?$/i, COLLATION_FIELDS, /^(op)?funcid$/, /^(opno|eqop)$/, /^relid$/].map((field) =>
      oidsIn(nodes, field),
    ),
  );
}
