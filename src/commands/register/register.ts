/** `register`: the SQL that makes the lake's tables known to an engine. It reads only the lake. */
import type { Config } from "../../config/schema.js";
import { isEnabled } from "../../delta/log/properties.js";
import { loadSnapshot, type Snapshot } from "../../delta/log/snapshot.js";
import { wasEverIceberg } from "../../delta/schema/field-ids.js";
import { typeName } from "../../delta/schema/types.js";
import { Pg2DeltaError } from "../../errors.js";
import type { Runtime } from "../../runtime.js";
import { isRemote } from "../../storage/schemes.js";
import { reportOnEach, type StoredTable, storedTables } from "../stored-tables.js";
import { ENGINES, type Store, type Traits, type Warning } from "./engines.js";

export interface RegisterOptions extends Runtime {
  /** A key of `ENGINES`. */
  engine: string;
  /** `schema`, or `catalog.schema`. */
  into?: string;
  tables?: string[];
}

export interface RegisterReport {
  engine: string;
  /** What to do before running the statements. */
  needs: string;
  /** Those that concern the whole lake. */
  warnings: Warning[];
  tables: { name: string; location: string | null; sql: string | null; warnings: Warning[]; error?: Pg2DeltaError }[];
}

const UNSYNCED: Warning = { message: "it is not in the lake yet", remedy: "Run `pg2delta sync` before its statement." };

export async function register(config: Config, options: RegisterOptions): Promise<RegisterReport> {
  const { title, stores, needs, needsSchema, statement, obstacles } = ENGINES[options.engine];
  const into = options.into?.split(".") ?? (needsSchema ? [config.catalog.glue?.database.toLowerCase() ?? "lake"] : []);
  if (into.length > 2 || into.includes("")) {
    throw new Pg2DeltaError("USAGE", `--into ${options.into} names no schema`, {
      remedy: "Write SCHEMA or CATALOG.SCHEMA, with no quotes.",
    });
  }
  const stored = await storedTables(config, options.tables, options.signal);
  const blank: Omit<RegisterReport["tables"][number], "name"> = { location: null, sql: null, warnings: [] };
  const tables = await reportOnEach(stored, blank, options, async (table) => {
    const { name, storage } = table;
    const location = storage.uri ?? storage.location;
    const snapshot = await loadSnapshot(storage);
    const found = [!snapshot && UNSYNCED, ...(obstacles?.(traitsOf(table, snapshot)) ?? [])];
    return { location, sql: `${statement({ name, into, location })};`, warnings: found.filter((it) => it !== false) };
  });
  const store = storeOf(config.lake as string);
  const unreachable = {
    message: `${title} cannot read a lake on ${store === "disk" ? "a disk" : store}`,
    remedy: `Keep the lake on ${stores.join(" or ")}.`,
  };
  return { engine: options.engine, needs, warnings: stores.includes(store) ? [] : [unreachable], tables };
}

function storeOf(lake: string): Store {
  if (!isRemote(lake)) return "disk";
  return lake.startsWith("s3:") ? "S3" : "Azure";
}

/** What the table has, and what the next sync will give it. */
function traitsOf({ name, config }: StoredTable, snapshot: Snapshot | undefined): Traits {
  const features = new Set(snapshot?.protocol.readerFeatures);
  if (config?.deletion_vectors) features.add("deletionVectors");
  // Only a table with such a column gets the feature, so the lake knows better.
  if (config?.timestamp_ntz && !snapshot) features.add("timestampNtz");
  const types = new Map(snapshot?.schema.fields.map((field) => [field.name, typeName(field.type)]));
  const partitions = snapshot?.metadata.partitionColumns ?? config?.partition_by ?? [];
  return {
    name,
    readerFeatures: [...features],
    readerVersion: features.size > 0 ? 3 : (snapshot?.protocol.minReaderVersion ?? 1),
    changeFeed: Boolean(
      config?.change_feed || (snapshot && isEnabled(snapshot.metadata, "delta.enableChangeDataFeed")),
    ),
    fieldIds: Boolean(config?.iceberg || (snapshot && wasEverIceberg(snapshot.metadata))),
    partitionTypes: partitions.map((column) => types.get(column) ?? ""),
  };
}
