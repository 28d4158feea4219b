/** Where a row is: gone from the source, and in which files of the lake. Nothing here changes anything. */

import { findTraces, type KeyPart, type Traces } from "../../delta/maintenance/traces.js";
import { FILE_SUFFIX } from "../../delta/schema/layout.js";
import { qualified } from "../../postgres/sql.js";
import type { Analysis } from "../../query/analysis.js";
import type { Storage } from "../../storage/storage.js";
import type { Context } from "../../tables/context.js";
import { LakeTable } from "../../tables/lake-table.js";
import { orphanTables } from "../../tables/orphans.js";
import { recoveryOf } from "../../tables/recovery.js";
import { unknownName } from "../../unknown-name.js";
import { type Key, type KnownTable, keyParts } from "./key.js";
import { analyseForErasure, assertGone } from "./source-check.js";

/** How often the source is asked while DDL keeps getting in the way. */
const MOST_ATTEMPTS = 5;

export interface Search extends KnownTable {
  lake: LakeTable;
  drifted: boolean;
  key: Key;
  parts: KeyPart[];
  traces: Traces;
  /** The other lake tables that may show the same rows, and those of them that have left the configuration. */
  related: string[];
  unsynced: string[];
}

export async function search(context: Context, name: string, keyOf: (table: KnownTable) => Key): Promise<Search> {
  for (let attempt = 1; ; attempt++) {
    try {
      return await searchOnce(context, name, keyOf);
    } catch (error) {
      if (attempt === MOST_ATTEMPTS || recoveryOf(error) !== "new snapshot") throw error;
    }
  }
}

async function searchOnce(context: Context, name: string, keyOf: (table: KnownTable) => Key): Promise<Search> {
  const { state, runtime, connection } = context;
  const configured = context.config.tables.map((table) => table.name);
  const orphans = (await orphanTables(context)).map((table) => table.name);
  const names = [...configured, ...orphans];
  if (!names.includes(name)) throw unknownName("NOT_FOUND", "the lake", "table", name, names);

  const config = context.config.tables.find((table) => table.name === name);
  const owner = { source: state.source, slot: context.config.source.slot, adopt: false };
  const lake = new LakeTable(context.lake.at(name), owner, state.table(name)?.delta);
  const { snapshot, drift } = await lake.load();
  const analysis = config ? await analyseForErasure(context, config) : state.table(name)?.analysis;
  const table = { name, config, analysis, snapshot };
  const key = keyOf(table);
  if (config && analysis) await assertGone(context, { config, analysis }, key);

  const parts = snapshot ? await keyParts(connection, table, snapshot, key) : [];
  const traces: Traces = snapshot
    ? await findTraces(lake.storage, snapshot, parts, runtime)
    : { live: new Map(), visible: 0, current: 0, found: (await hasDataFiles(lake.storage)) ? "unknown" : "nothing" };
  const mayShow = (other: string): boolean => {
    const theirs = state.table(other)?.analysis;
    return theirs && analysis ? shareSource(analysis, theirs) : !analysis || orphans.includes(other);
  };
  const related = names.filter((other) => other !== name && mayShow(other));
  const unsynced = related.filter((other) => orphans.includes(other));
  return { ...table, lake, drifted: drift !== undefined, key, parts, traces, related, unsynced };
}

/** By name too, since a migration may have put a copy in a table's place. */
function shareSource(a: Analysis, b: Analysis): boolean {
  const read = new Set(a.relations.flatMap((relation) => [relation.oid, qualified(relation)]));
  return b.relations.some((relation) => read.has(relation.oid) || read.has(qualified(relation)));
}

async function hasDataFiles(storage: Storage): Promise<boolean> {
  for await (const { path } of storage.list("", { recursive: true })) if (path.endsWith(FILE_SUFFIX)) return true;
  return false;
}
