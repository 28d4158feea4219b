/** The SQL for the types that the type `oid` is made of, as an array: a domain's base, an element, a range's bounds, or fields. */
export function partsOfType(oid: string): string {
  return `(select array[typbasetype, typelem]
                  || array(select rngsubtype from pg_range where t.oid in (rngtypid, rngmultitypid))
                  || array(select atttypid from pg_attribute where attrelid = typrelid)
           from pg_type as t where t.oid = ${oid})`;
}
