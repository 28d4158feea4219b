import { existsSync } from "node:fs";
import { join } from "node:path";
import { type Config, DeltaTable, loadConfig, Pg2DeltaError } from "pg2delta";
import { hasCode } from "pg2delta/kit";

export const ACTS_TABLE = "atos";

/** A folder's pg2delta.yaml. Reading the lake needs no database, and so no `url`. */
export async function loadPipeline(folder: string, url = "unused"): Promise<Config> {
  const file = join(folder, "pg2delta.yaml");
  const config = existsSync(file) ? await loadConfig(file, { ...process.env, CONSELHOS_DATABASE_URL: url }) : undefined;
  if (config?.tables.some(({ name }) => name === ACTS_TABLE)) return config;
  throw new Pg2DeltaError("CONFIG_INVALID", `${folder} has no pg2delta.yaml with the table ${ACTS_TABLE}`, {
    remedy: "Run this in the council project's folder, or start one in an empty folder with `conselhos setup`.",
  });
}

export async function openActs({ lake, s3 }: Config, version?: number): Promise<DeltaTable> {
  try {
    return await DeltaTable.open(`${lake}/${ACTS_TABLE}`, { s3, version });
  } catch (cause) {
    if (!hasCode(cause, "NOT_FOUND") || version !== undefined) throw cause;
    throw new Pg2DeltaError("NOT_FOUND", cause.message, { remedy: "Run `make cdc` first.", cause });
  }
}

/** The highest ato_id in any version of the table, by its files' statistics; 0 if there is no table. */
export async function highestActId(config: Config): Promise<number> {
  let highest = 0;
  for (let table = await openIfPresent(config, ACTS_TABLE); table; ) {
    for (const { stats } of table.files) highest = Math.max(highest, JSON.parse(stats ?? "{}").maxValues?.ato_id ?? 0);
    table = table.version > 0 ? await openIfPresent(config, ACTS_TABLE, table.version - 1) : undefined;
  }
  return highest;
}

export function openIfPresent({ lake, s3 }: Config, name: string, version?: number): Promise<DeltaTable | undefined> {
  return DeltaTable.open(`${lake}/${name}`, { s3, version }).catch((error) => {
    if (!hasCode(error, "NOT_FOUND")) throw error;
    return undefined;
  });
}
