import { hasCode, Pg2DeltaError } from "../../errors.js";
import { type Relation, readRelations } from "../catalog/relations.js";
import type { Connection } from "../connection.js";
import { sqlState } from "../failures.js";
import type { Server } from "../server.js";
import { identifier, inStatement, literal, type QualifiedName, qualified } from "../sql.js";
import type { Subscription } from "./decoder.js";

/** Tells our publications from those that an administrator made for us, which we neither alter nor drop. */
const COMMENT = "Kept by pg2delta";

export interface Publication {
  ours: boolean;
  /** The tables whose every change it publishes, by oid. */
  members: Map<number, Member>;
}

interface Member extends QualifiedName {
  oid: number;
  /** Changes whenever the table's membership does, which may have hidden changes. */
  stamp: string;
  /** Null for all. */
  columns: string[] | null;
}

export async function readPublication(connection: Connection, name: string): Promise<Publication | undefined> {
  // Through JSON, since older servers have no column lists, row filters or whole schemas.
  const [row] = await connection.query<{ ours: boolean; members: Member[] }>(
    `select
         coalesce(obj_description(p.oid, 'pg_publication') = $2, false) as ours,
         array(
             select json_build_object(
                 'oid', c.oid::int8, 'schema', schemaname, 'name', tablename,
                 'stamp', concat_ws(' ', p.oid, p.xmin, entries),
                 'columns', case when to_jsonb(r) ->> 'prattrs' is not null then to_jsonb(t) -> 'attnames' end)
             from pg_publication_tables as t
             -- Each offset 0 forces a lookup by the table. A thousand tenants share its name and its publication.
             cross join lateral (
                 select oid from pg_class
                 where relname = tablename and relnamespace = (select oid from pg_namespace where nspname = schemaname)
                 offset 0) as c
             left join lateral (select * from pg_publication_rel where prrelid = c.oid offset 0) as r on prpubid = p.oid
             cross join lateral (
                 -- A partition may be published by way of a table above it.
                 select string_agg(concat_ws(' ', e.oid, e.xmin), ' ' order by e.oid) as entries
                 from (select c.oid union select relid::oid from pg_partition_ancestors(c.oid)) as up,
                      lateral (select oid, xmin, prpubid from pg_publication_rel where prrelid = up.oid offset 0) as e
                 where e.prpubid = p.oid) as listed
             where t.pubname = p.pubname and to_jsonb(t) ->> 'rowfilter' is null
               and pubinsert and pubupdate and pubdelete and (entries is not null or puballtables)
         ) as members
     from pg_publication as p where pubname = $1`,
    [name, COMMENT],
  );
  return row && { ours: row.ours, members: new Map(row.members.map((member) => [member.oid, member])) };
}

/** Every publication of the table's updates or deletes, by itself or by way of a table above it. */
export function publicationsOf(
  connection: Connection,
  oid: number,
): Promise<{ name: string; ours: boolean; listsColumns: boolean }[]> {
  return connection.query(
    `with family as (select $1::oid as oid union select relid::oid from pg_partition_ancestors($1::oid))
     select pubname as name, coalesce(obj_description(p.oid, 'pg_publication') = $2, false) as ours,
            exists (select from pg_publication_rel as r join family on family.oid = prrelid
                    where prpubid = p.oid and to_jsonb(r) ->> 'prattrs' is not null) as "listsColumns"
     from pg_publication as p
     where (pubupdate or pubdelete) and exists (
         select from family join pg_class as c using (oid) join pg_namespace as n on n.oid = relnamespace
         join pg_publication_tables as t on (t.pubname, schemaname, tablename) = (p.pubname, nspname, relname))`,
    [oid, COMMENT],
  );
}

/** Why publishing this table would make the application's own UPDATEs and DELETEs fail, if it would. */
export function publishingHazard({ identity, generated }: Relation, server: Server): string | undefined {
  if (identity.length === 0) return "has no replica identity";
  const risky = server.version >= 180000 && identity.some((column) => Object.hasOwn(generated, column));
  return risky ? "has a generated column in its replica identity" : undefined;
}

export interface PublicationGoal {
  name: string;
  subscriptions: Subscription[];
  keyColumnsOnly: boolean;
  /** Whether `subscriptions` is all that is needed, so that any other table can go. */
  complete: boolean;
}

/** A table to take out of the publication, to put in, or both. */
interface Change {
  table: QualifiedName & { oid: number };
  drop: boolean;
  add?: Pick<Member, "columns">;
}

/** Makes the publication hold the subscribed tables, as far as that is safe and this role owns them. */
export async function alignPublication(
  connection: Connection,
  found: Publication | undefined,
  goal: PublicationGoal,
  server: Server,
): Promise<Publication> {
  const publication = found ?? (await create(connection, goal.name, server));
  const changes = await changesFor(connection, publication, goal, server);
  if (changes.length === 0) return publication;
  for (const change of changes) {
    // A table that stays out is reconciled, with the reason.
    await applyChange(connection, goal.name, change).catch((error) => {
      if (!hasCode(error, "PERMISSION_DENIED", "BUSY")) throw error;
    });
  }
  return (await readPublication(connection, goal.name)) ?? publication;
}

async function applyChange(connection: Connection, name: string, { table, drop, add }: Change): Promise<void> {
  const alter = `alter publication ${identifier(name)}`;
  const target = `table only ${qualified(table)}`;
  const list = add?.columns ? `(${add.columns.map(identifier).join(", ")})` : "";
  const [dropping, adding] = [`${alter} drop ${target};`, add ? `${alter} add ${target} ${list};` : ""];
  await connection.query((drop ? dropping : "") + adding).catch((error) => {
    if (sqlState(error) !== "42710") throw error;
    // It is listed already, so someone has filtered its rows or its operations.
    return connection.query(`${alter} set (publish = 'insert, update, delete, truncate'); ${dropping}${adding}`);
  });
}

/** What `alignPublication` would leave, changing nothing. */
export async function foreseePublication(
  connection: Connection,
  found: Publication | undefined,
  goal: PublicationGoal,
  server: Server,
): Promise<Publication> {
  const publication: Publication = { ours: found?.ours ?? true, members: new Map(found?.members) };
  const changes = await changesFor(connection, publication, goal, server);
  const { owned } = await connection.one<{ owned: number[] }>(
    "select array(select oid from pg_class where oid = any($1) and pg_has_role(relowner, 'usage')) as owned",
    [changes.map(({ table }) => table.oid)],
  );
  for (const { table, add } of changes) {
    if (!add) publication.members.delete(table.oid);
    else if (owned.includes(table.oid)) publication.members.set(table.oid, { ...table, ...add, stamp: "new" });
  }
  return publication;
}

async function changesFor(
  connection: Connection,
  { ours, members }: Publication,
  goal: PublicationGoal,
  server: Server,
): Promise<Change[]> {
  if (!ours) return [];
  const changes: Change[] = [];
  for (const subscription of goal.subscriptions) {
    const { relation } = subscription;
    const member = members.get(relation.oid);
    const safe = !publishingHazard(relation, server);
    let columns = goal.keyColumnsOnly ? columnList(subscription, server) : null;
    // A lake table that is absent from this turn may need the other columns.
    if (columns && member && !goal.complete)
      columns = member.columns && [...new Set([...columns, ...member.columns])].sort();
    if (member ? safe && String(member.columns?.toSorted() ?? null) === String(columns) : !safe) continue;
    changes.push({ table: relation, drop: member !== undefined, add: safe ? { columns } : undefined });
  }
  const needed = new Set(goal.subscriptions.map(({ relation }) => relation.oid));
  let unwanted = [...members.values()].filter(({ oid }) => !needed.has(oid));
  if (!goal.complete && unwanted.length > 0) {
    // A table that is failing may need these again; but the application's writes come first.
    const relations = await readRelations(
      connection,
      unwanted.map(({ oid }) => oid),
    );
    unwanted = unwanted.filter((member) =>
      relations.some((it) => it.oid === member.oid && blocksWrites(member, it, server)),
    );
  }
  return [...changes, ...unwanted.map((table) => ({ table, drop: true }))];
}

function blocksWrites({ columns }: Member, relation: Relation, server: Server): boolean {
  if (publishingHazard(relation, server)) return true;
  return columns !== null && (relation.identityKind === "f" || relation.identity.some((it) => !columns.includes(it)));
}

/** Drops the publication if we made it. */
export async function dropPublication(connection: Connection, name: string): Promise<boolean> {
  if (!(await readPublication(connection, name))?.ours) return false;
  await connection.query(`drop publication ${identifier(name)}`);
  return true;
}

/** A list must cover the replica identity, which under FULL is every column, and may hold no generated column. */
function columnList({ relation, columns }: Subscription, server: Server): string[] | null {
  if (server.version < 150000 || relation.identityKind === "f") return null;
  const list = [...new Set([...columns, ...relation.identity])].sort();
  return list.some((column) => Object.hasOwn(relation.generated, column)) ? null : list;
}

export async function assertCanPublish(connection: Connection, name: string, server: Server): Promise<void> {
  const { allowed } = await connection.one<{ allowed: boolean }>(
    "select has_database_privilege(current_database(), 'create') as allowed",
  );
  if (allowed) return;
  throw new Pg2DeltaError("PERMISSION_DENIED", `the role ${server.role} may not create the publication ${name}`, {
    remedy:
      `Run \`grant create on database ${inStatement(server.database)} to ${inStatement(server.role)}\`, have the tables' ` +
      `owner run \`create publication ${inStatement(name)}\` and add the tables that the next sync names, or use \`plugin: test_decoding\`, which needs neither.`,
  });
}

async function create(connection: Connection, name: string, server: Server): Promise<Publication> {
  await assertCanPublish(connection, name, server);
  const publication = `publication ${identifier(name)}`;
  await connection.query(`create ${publication}; comment on ${publication} is ${literal(COMMENT)}`);
  return { ours: true, members: new Map() };
}
