import type { Connection } from "../connection.js";

export interface Comment {
  relation: number;
  /** 0 and null for the relation's own comment. */
  position: number;
  column: string | null;
  text: string;
}

/** What COMMENT ON has said of these relations and their columns. */
export function readComments(connection: Connection, relations: number[]): Promise<Comment[]> {
  return connection.prepared<Comment>(
    `select objoid as relation, objsubid as position, description as text,
       (select attname from pg_attribute where attrelid = objoid and attnum = objsubid) as "column"
     from pg_description
     where classoid = 'pg_class'::regclass and objoid = any($1)
     order by 1, 2`,
    [relations],
  );
}
