import type { RecordType } from "../../parquet/foreign/records.js";

const deletionVector = {
  storageType: "string",
  pathOrInlineDv: "string",
  offset: "int",
  sizeInBytes: "int",
  cardinality: "long",
} as const;

/** The columns of a classic checkpoint. */
export const CHECKPOINT_SCHEMA = {
  protocol: { minReaderVersion: "int", minWriterVersion: "int", readerFeatures: "strings", writerFeatures: "strings" },
  metaData: {
    id: "string",
    name: "string",
    description: "string",
    format: { provider: "string", options: "map" },
    schemaString: "string",
    partitionColumns: "strings",
    configuration: "map",
    createdTime: "long",
  },
  txn: { appId: "string", version: "long", lastUpdated: "long" },
  domainMetadata: { domain: "string", configuration: "string", removed: "boolean" },
  add: {
    path: "string",
    partitionValues: "map",
    size: "long",
    modificationTime: "long",
    dataChange: "boolean",
    stats: "string",
    tags: "map",
    deletionVector,
  },
  remove: {
    path: "string",
    deletionTimestamp: "long",
    dataChange: "boolean",
    extendedFileMetadata: "boolean",
    partitionValues: "map",
    size: "long",
    deletionVector,
  },
} satisfies Record<string, RecordType>;
