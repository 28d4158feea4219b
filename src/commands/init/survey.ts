/** What `init` learns from the catalog about the tables that it is to write. */

import type { Config } from "../../config/schema.js";
import { Pg2DeltaError } from "../../errors.js";
import { type DescribedRelation, findRelation, readRelations } from "../../postgres/catalog/relations.js";
import { isCoveredBy, type ListedTable, listRelations, userSchemas } from "../../postgres/catalog/tables.js";
import type { Connection } from "../../postgres/connection.js";
import { readServer } from "../../postgres/server.js";
import { readSlots } from "../../postgres/slot.js";
import { readable } from "../../postgres/sql.js";
import { keyOfPartitions } from "../../query/partitioning.js";
import { readState } from "../../state/files.js";
import { openLake } from "../../storage/open.js";
import { isRemote } from "../../storage/schemes.js";
import type { Storage } from "../../storage/storage.js";
import { type NamedTable, nameTables } from "../../tables/discovery.js";
import { findTables, type Selection, slotForDatabase } from "../no-file.js";

const SECRET = new RegExp(
  "(^|_)(pass(word|wd|phrase|code)s?|pwd|pass_?hash|secrets?|token|credentials?|salt|otp|totp|" +
    "(api|private|access|secret|signing|encryption|session|auth)_?key|(recovery|backup)_codes?)(_|$)|password",
);
/** Such as `token_expires_at` or `password_id`, which tell about a secret and do not hold it. */
const ABOUT_A_SECRET = /_(at|on|id|type|count|length|name|expires|expiry)$/;
const NEVER_SECRET = /^(bool|int[248]|float[48]|numeric|date|timestamp(tz)?|interval)$/;

export interface SurveyedTable extends NamedTable, DescribedRelation {
  readable: boolean;
  /** The columns that look like passwords or tokens. */
  secrets: string[];
  /** Its inheriting tables, whose rows it holds. */
  children: { table: string }[];
}

export interface Survey {
  slot: string;
  schemas: string[];
  tables: SurveyedTable[];
}

export async function survey(connection: Connection, config: Config, selection: Selection): Promise<Survey> {
  const schemas = selection.schemas ?? (selection.tables ? [] : await userSchemas(connection));
  const standalone = (await listRelations(connection, schemas)).filter((table) => table.standalone);
  const empty = selection.schemas?.find((name) => !standalone.some(({ schema }) => schema === name));
  if (empty !== undefined) {
    throw new Pg2DeltaError("NOT_FOUND", `the schema ${empty} has no tables, or does not exist`, {
      remedy: "Check the schema's name, and the database's in the URL.",
    });
  }
  const asked = await findTables(connection, selection.tables ?? []);
  const all = new Map([...standalone, ...asked].map((table) => [table.oid, table]));
  const found = standalone.filter((table) => !isCoveredBy(table, all) && !oidsOf(asked).includes(table.oid));

  // A bucket may need settings that are not written yet.
  const lake = isRemote(config.lake as string) ? undefined : await openLake(config);
  const slot = await chooseSlot(connection, config, lake);
  const state = lake && (await readState(lake, slot));
  const named = await nameTables(config, [...found, ...asked], lake, state);
  const described = new Map((await readRelations(connection, oidsOf(named))).map((table) => [table.oid, table]));
  const { allowed } = await connection.one<{ allowed: number[] }>(
    `select array(select oid from pg_class where oid = any($1)
                  and has_table_privilege(oid, 'select') and has_schema_privilege(relnamespace, 'usage')) as allowed`,
    [oidsOf(named)],
  );
  for (const table of named.filter(({ partitioned, keyed }) => partitioned && !keyed)) {
    const relation = described.get(table.oid);
    if (relation && allowed.includes(table.oid))
      relation.key = await keyOfPartitions(connection, await findRelation(connection, readable(table)));
  }
  const tables = named.flatMap((table): SurveyedTable[] => {
    const relation = described.get(table.oid);
    if (!relation) return [];
    const key = table.uniqueIndex?.columns ?? relation.key;
    const children = standalone
      .filter(({ ancestors }) => ancestors.includes(table.oid))
      .map((child) => ({ table: readable(child) }));
    return [
      { ...table, ...relation, key, children, readable: allowed.includes(table.oid), secrets: secretsOf(relation) },
    ];
  });
  return {
    slot,
    schemas: schemas.filter((name) => standalone.some(({ schema }) => schema === name)),
    tables,
  };
}

/** Each database gets its own slot, unless it already syncs to this lake under the default name. */
async function chooseSlot(connection: Connection, config: Config, lake: Storage | undefined): Promise<string> {
  const server = await readServer(connection);
  const { slot } = config.source;
  const synced = lake && (await readState(lake, slot))?.source === `${server.systemId}/${server.database}`;
  const exists = (await readSlots(connection)).some(
    ({ name, database }) => name === slot && database === server.database,
  );
  return synced || exists ? slot : slotForDatabase(config, server);
}

function secretsOf({ columns, types }: DescribedRelation): string[] {
  return columns.filter((column, place) => {
    const words = column
      .replace(/([a-z\d])([A-Z])/g, "$1_$2")
      .replace(/\W+/g, "_")
      .toLowerCase();
    return SECRET.test(words) && !ABOUT_A_SECRET.test(words) && !NEVER_SECRET.test(types[place].name);
  });
}

function oidsOf(tables: ListedTable[]): number[] {
  return tables.map(({ oid }) => oid);
}
