/** For each engine: the statement that makes a Delta table known to it, and what keeps it from reading one. */

/** What an engine must support to read a table. */
export interface Traits {
  name: string;
  /** As the protocol names them. */
  readerFeatures: string[];
  readerVersion: number;
  changeFeed: boolean;
  /** Its files have Iceberg's field ids. */
  fieldIds: boolean;
  /** As the log names them; empty for a column that is not yet in the lake. */
  partitionTypes: string[];
}

export interface Warning {
  message: string;
  remedy: string;
}

interface Registration {
  name: string;
  /** The schema, after its catalog if that is given; empty if none is. */
  into: string[];
  /** An absolute path, or an s3:// or abfss:// URL. */
  location: string;
}

export type Store = "disk" | "S3" | "Azure";

interface Engine {
  title: string;
  stores: Store[];
  /** What must be there before the statements run, besides the schema. */
  needs: string;
  /** It has no current schema to fall back on. */
  needsSchema?: true;
  statement(table: Registration): string;
  obstacles?(traits: Traits): (Warning | false)[];
}

type Quote = (text: string) => string;

function doubling(mark: string): Quote {
  return (text) => mark + text.replaceAll(mark, mark + mark) + mark;
}

function escaping(mark: string): Quote {
  return (text) => mark + text.replaceAll("\\", "\\\\").replaceAll(mark, `\\${mark}`) + mark;
}

const standard = doubling("'");
const backslashed = escaping("'");

function qualified({ into, name }: Registration, quote: Quote): string {
  return [...into, name].map(quote).join(".");
}

/** A protocol is never lowered, and old files keep their field ids. */
function anew(setting: string): string {
  return `Turn ${setting} off, delete the table's folder, and sync again.`;
}

const SETTINGS: Record<string, string> = { deletionVectors: "deletion_vectors", timestampNtz: "timestamp_ntz" };

function settingsOf({ readerFeatures }: Traits): string {
  return readerFeatures.map((feature) => SETTINGS[feature] ?? feature).join(" and ") || "column mapping";
}

export const ENGINES: Record<string, Engine> = {
  athena: {
    title: "Athena",
    stores: ["S3"],
    needs: "Run one statement at a time, and drop and create a table again when its columns change.",
    needsSchema: true,
    statement: (table) =>
      `create external table if not exists ${qualified(table, doubling("`"))} location ${backslashed(`${table.location}/`)} tblproperties ('table_type' = 'DELTA')`,
    obstacles: (traits) => [
      traits.readerVersion > 1 && {
        message: `Athena's DDL refuses a table with ${settingsOf(traits)}`,
        remedy: "Set catalog.glue instead, since Athena can query the entries that a sync makes.",
      },
    ],
  },
  bigquery: {
    title: "BigQuery",
    stores: ["S3", "Azure"],
    needs: "Replace PROJECT.REGION.CONNECTION with a BigQuery Omni connection that may read the lake.",
    needsSchema: true,
    statement: (table) => {
      const uri = table.location.replace(/^abfss:\/\/([^@]+)@([^.]+)\.dfs\.([^/]+)/, "azure://$2.blob.$3/$1");
      return `create external table if not exists ${qualified(table, escaping("`"))} with connection \`PROJECT.REGION.CONNECTION\` options (format = 'DELTA_LAKE', uris = [${backslashed(uri)}])`;
    },
    obstacles: ({ readerFeatures }) =>
      ["timestampNtz", "v2Checkpoint"].map((feature) => {
        const setting = SETTINGS[feature] ?? feature;
        const message = `BigQuery cannot read a table with ${setting}`;
        return readerFeatures.includes(feature) && { message, remedy: anew(setting) };
      }),
  },
  databricks: {
    title: "Databricks",
    stores: ["S3", "Azure"],
    needs: "The lake must be an external location. Grant only select, so that Databricks enables no features.",
    needsSchema: true,
    statement: (table) =>
      `create table if not exists ${qualified(table, doubling("`"))} using delta location ${backslashed(table.location)}`,
  },
  snowflake: {
    title: "Snowflake",
    stores: ["S3", "Azure"],
    needs:
      "Replace VOLUME with an external volume at the lake, and INTEGRATION with a catalog integration of catalog_source = object_store and table_format = delta.",
    statement: (table) =>
      `create iceberg table if not exists ${qualified(table, doubling('"'))} external_volume = 'VOLUME' catalog = 'INTEGRATION' base_location = ${backslashed(`${table.name}/`)} auto_refresh = true`,
    obstacles: ({ changeFeed, fieldIds }) => [
      changeFeed && {
        message: "Snowflake does not support the files that change_feed writes",
        remedy: anew("change_feed"),
      },
      fieldIds && {
        message: "Snowflake does not read as Delta the files that iceberg: true writes, since they have field ids",
        remedy: "Read it as Iceberg through catalog.glue; or turn iceberg off, delete its folder, and sync again.",
      },
    ],
  },
  trino: {
    title: "Trino",
    stores: ["disk", "S3", "Azure"],
    needs: "The catalog needs delta.register-table-procedure.enabled=true.",
    needsSchema: true,
    statement: ({ name, into, location }) => {
      const catalog = into.length > 1 ? doubling('"')(into[0]) : "delta";
      const uri = location.startsWith("/") ? `file://${location}` : location;
      return `call ${catalog}.system.register_table(${[into[into.length - 1], name, uri].map(standard).join(", ")})`;
    },
    obstacles: ({ name, partitionTypes, readerFeatures }) => [
      name.includes("$") && {
        message: "Trino takes a name with a $ for one of its system tables",
        remedy: "Change the statement's second argument.",
      },
      partitionTypes.includes("timestamp") && {
        message: "Trino 434 cannot read a table whose partition_by has a timestamp",
        remedy: "Partition it by a date.",
      },
      partitionTypes.length > 0 &&
        readerFeatures.includes("deletionVectors") && {
          message: "Trino 434 cannot select the partition columns of a table with deletion_vectors",
          remedy: anew("deletion_vectors"),
        },
    ],
  },
  duckdb: {
    title: "DuckDB",
    stores: ["disk", "S3", "Azure"],
    needs: "The views use the delta extension, and in an object store a secret.",
    statement: (table) =>
      `create view if not exists ${qualified(table, doubling('"'))} as select * from delta_scan(${standard(table.location)})`,
  },
};
