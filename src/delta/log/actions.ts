/** The actions of the Delta log, under the protocol's names. Times are epoch milliseconds. */

/** The `engineInfo` of our commits. */
export const ENGINE = "pg2delta";

export interface Protocol {
  minReaderVersion: number;
  minWriterVersion: number;
  readerFeatures?: string[];
  writerFeatures?: string[];
}

export interface Metadata {
  id: string;
  name?: string;
  description?: string;
  format: { provider: string; options: Record<string, string> };
  schemaString: string;
  partitionColumns: string[];
  configuration: Record<string, string>;
  createdTime?: number;
}

export type PartitionValues = Record<string, string | null>;

export interface DeletionVector {
  storageType: "u" | "p" | "i";
  pathOrInlineDv: string;
  offset?: number;
  sizeInBytes: number;
  cardinality: number;
}

export interface Add {
  /** URI-encoded. */
  path: string;
  partitionValues: PartitionValues;
  size: number;
  modificationTime: number;
  dataChange: boolean;
  stats?: string;
  tags?: Record<string, string | null>;
  deletionVector?: DeletionVector;
}

export interface Remove {
  path: string;
  dataChange: boolean;
  deletionTimestamp?: number;
  extendedFileMetadata?: boolean;
  partitionValues?: PartitionValues;
  size?: number;
  deletionVector?: DeletionVector;
}

export interface Txn {
  appId: string;
  version: bigint;
  lastUpdated?: number;
}

export interface Cdc {
  path: string;
  partitionValues: PartitionValues;
  size: number;
  dataChange: false;
}

export interface DomainMetadata {
  domain: string;
  configuration: string;
  removed: boolean;
}

export interface CommitInfo {
  timestamp?: number;
  operation?: string;
  operationParameters?: Record<string, string>;
  operationMetrics?: Record<string, string>;
  /** Unique to one commit, so that a writer can recognise its own. */
  txnId?: string;
  [field: string]: unknown;
}

/** One line of a commit: exactly one of these is set. */
export interface Action {
  protocol?: Protocol;
  metaData?: Metadata;
  add?: Add;
  remove?: Remove;
  txn?: Txn;
  cdc?: Cdc;
  domainMetadata?: DomainMetadata;
  commitInfo?: CommitInfo;
}
