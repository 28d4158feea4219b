/** What the lake takes of its storage, beyond the live files. */
import { statfs } from "node:fs/promises";
import { forEachLimited } from "../concurrency.js";
import { LOG_FOLDER } from "../delta/log/files.js";
import { ICEBERG_FOLDER } from "../delta/schema/field-ids.js";
import { isRemote } from "../storage/schemes.js";
import type { Storage } from "../storage/storage.js";
import { formatBytes } from "../units.js";
import type { Alert, TableStatus } from "./report.js";

const DAYS_OF_WARNING = 3;
const TABLES_AT_ONCE = 8;

/** All of a table's files but its log and its Iceberg metadata. */
async function storedBytes(table: Storage): Promise<number> {
  let bytes = 0;
  for await (const { path, size } of table.list("", { recursive: true })) {
    if (!path.startsWith(`${LOG_FOLDER}/`) && !path.startsWith(`${ICEBERG_FOLDER}/`)) bytes += size;
  }
  return bytes;
}

/** Lists each table's folder, which is too slow for the checks of a watch. */
export async function withDeadBytes(lake: Storage | undefined, tables: TableStatus[]): Promise<TableStatus[]> {
  const measured = [...tables];
  await forEachLimited(tables.entries(), TABLES_AT_ONCE, async ([index, table]) => {
    if (!lake || table.size_bytes === null) return;
    measured[index] = {
      ...table,
      dead_bytes: Math.max(0, (await storedBytes(lake.at(table.name))) - table.size_bytes),
    };
  });
  return measured;
}

/** For a lake on a local disk that would be full within a few days. */
export async function diskAlerts(lake: Storage | undefined, dailyBytes: number): Promise<Alert[]> {
  if (!lake || dailyBytes === 0 || isRemote(lake.location)) return [];
  const { bavail, bsize } = await statfs(lake.location);
  const free = bavail * bsize;
  if (free >= DAYS_OF_WARNING * dailyBytes) return [];
  return [
    {
      kind: "low_disk",
      subject: lake.location,
      message: `the lake's disk has ${formatBytes(free)} free, and syncs wrote about ${formatBytes(dailyBytes)} in the last day`,
      remedy:
        "Shorten `retain` and run `pg2delta vacuum`, set `deletion_vectors` on the tables that grow most, " +
        "lower `rewrite_budget`, or free some space.",
    },
  ];
}
