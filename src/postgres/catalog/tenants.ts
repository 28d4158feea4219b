/** What each of many tables is made of, in one query and with no lock. */

import type { Connection } from "../connection.js";
import { FIRST_USER_OID } from "./oids.js";

export interface TableParts {
  oid: number;
  /** The partitions and children beneath it. */
  descendants: number[];
  columns: { name: string; dataTypeID: number; dataTypeModifier: number }[];
  /** The user's types in its columns, down through domains, arrays, ranges and composites. */
  types: number[];
  /** The relations that describe those composites. */
  composites: number[];
  money: boolean;
  nondeterministicCollation: boolean;
}

export function readTableParts(connection: Connection, oids: number[]): Promise<TableParts[]> {
  const live = "from pg_attribute where attrelid = given.oid and attnum > 0 and not attisdropped";
  return connection.query<TableParts>(
    `select
         given.oid,
         array(with recursive down (oid) as (
                   select inhrelid from pg_inherits where inhparent = given.oid
                   union
                   select inhrelid from pg_inherits join down on inhparent = down.oid)
               select oid from down order by oid) as descendants,
         array(select json_build_object('name', attname, 'dataTypeID', atttypid::int8, 'dataTypeModifier', atttypmod)
               ${live} order by attnum) as columns,
         exists (select ${live}
                 and attcollation = any(array(select oid from pg_collation where not collisdeterministic)))
             as "nondeterministicCollation",
         used.*
     from unnest($1::oid[]) as given (oid)
     cross join lateral (
         with recursive used (oid) as (
             select atttypid ${live}
             union
             select unnest((select array[typbasetype, typelem]
                                   || array(select rngsubtype from pg_range where t.oid in (rngtypid, rngmultitypid))
                                   || array(select atttypid from pg_attribute where attrelid = typrelid)
                            from pg_type as t where t.oid = used.oid))
             from used where used.oid >= ${FIRST_USER_OID})
         select array(select oid from used where oid >= ${FIRST_USER_OID} order by oid) as types,
                array_remove(array(select (select typrelid from pg_type where oid = used.oid) from used where oid <> 0), 0) as composites,
                array(table used) && '{money, money[]}'::regtype[]::oid[] as money) as used`,
    [oids],
  );
}
