import { Pg2DeltaError } from "../../errors.js";
import type { Metadata, Protocol } from "./actions.js";
import { isEnabled } from "./properties.js";
import { allFields, type DataType, type StructField, type StructType } from "./schema.js";

/** The part of a snapshot that says which features a table uses. */
interface TableFeatures {
  protocol: Protocol;
  metadata: Metadata;
  schema: StructType;
}

const READABLE = ["columnMapping", "deletionVectors", "timestampNtz", "v2Checkpoint", "vacuumProtocolCheck"];

/** The features that each legacy writer version adds to those before it. */
const LEGACY_WRITER = [
  [],
  [],
  ["appendOnly", "invariants"],
  ["checkConstraints"],
  ["changeDataFeed", "generatedColumns"],
  ["columnMapping"],
  ["identityColumns"],
];

const WRITABLE = ["changeDataFeed", "deletionVectors", "domainMetadata", "timestampNtz", "vacuumProtocolCheck"];

/** Writer features that we do not support. They require nothing of a writer until the table uses them. */
const IN_USE: Record<string, (snapshot: TableFeatures) => boolean> = {
  appendOnly: ({ metadata }) => isEnabled(metadata, "delta.appendOnly"),
  invariants: (snapshot) => hasFieldMetadata(snapshot, "delta.invariants"),
  checkConstraints: ({ metadata }) => hasKey(metadata.configuration, "delta.constraints."),
  generatedColumns: (snapshot) => hasFieldMetadata(snapshot, "delta.generationExpression"),
  identityColumns: (snapshot) => hasFieldMetadata(snapshot, "delta.identity."),
  allowColumnDefaults: (snapshot) => hasFieldMetadata(snapshot, "CURRENT_DEFAULT"),
  columnMapping: (snapshot) => columnMapping(snapshot) !== "none",
  inCommitTimestamp: ({ metadata }) => isEnabled(metadata, "delta.enableInCommitTimestamps"),
  variantType: ({ schema }) => holdsVariant(schema),
};

export function assertReadable(snapshot: TableFeatures): void {
  const { minReaderVersion, readerFeatures = [] } = snapshot.protocol;
  const refused = readerFeatures.filter((name) =>
    name === "variantType" ? holdsVariant(snapshot.schema) : !READABLE.includes(name),
  );
  if (minReaderVersion > 3) refused.push(`reader version ${minReaderVersion}`);
  if (snapshot.metadata.format.provider !== "parquet") refused.push(`${snapshot.metadata.format.provider} files`);
  refuse(refused, "read", "Read it with an engine that supports that, such as Spark.");
}

export function assertWritable(snapshot: TableFeatures): void {
  const refused = unknownWriterFeatures(snapshot.protocol);
  for (const [name, inUse] of Object.entries(IN_USE)) if (inUse(snapshot)) refused.push(name);
  if (snapshot.protocol.minWriterVersion >= 3) {
    // Our checkpoints hold statistics as JSON only.
    const [asStruct, asJson] = ["delta.checkpoint.writeStatsAsStruct", "delta.checkpoint.writeStatsAsJson"];
    if (isEnabled(snapshot.metadata, asStruct)) refused.push(asStruct);
    if (snapshot.metadata.configuration[asJson]?.toLowerCase() === "false") refused.push(`${asJson}=false`);
  }
  refuse(refused, "write", "Turn that off with the engine that set it, or write to another table.");
}

/** Vacuum changes no rows, so it refuses only features that may keep files which it does not know. */
export function assertVacuumable({ protocol }: TableFeatures): void {
  const harmless = ["v2Checkpoint", "rowTracking", "clustering"];
  const refused = unknownWriterFeatures(protocol).filter((name) => !harmless.includes(name));
  refuse(refused, "vacuum", "Vacuum it with the engine that writes it.");
}

/** The lowest protocol, at or above `current`, that allows what is needed; `current` itself if it already does. */
export function protocolFor(
  current: Protocol | undefined,
  needs: { deletionVectors?: boolean; changeFeed?: boolean; timestampNtz?: boolean },
): Protocol {
  const base = current ?? { minReaderVersion: 1, minWriterVersion: 2 };
  const forReaders = (["deletionVectors", "timestampNtz"] as const).filter((name) => needs[name]);
  const had = writerFeatures(base);
  const lacking = [...forReaders, ...(needs.changeFeed ? ["changeDataFeed"] : [])].filter((n) => !had.includes(n));
  if (lacking.length === 0) return base;
  if (forReaders.length === 0 && base.minWriterVersion < 7) return { ...base, minWriterVersion: 4 };
  const upgraded = { ...base, minWriterVersion: 7, writerFeatures: [...had, ...lacking] };
  if (forReaders.length === 0) return upgraded;
  return { ...upgraded, minReaderVersion: 3, readerFeatures: [...new Set([...readerFeatures(base), ...forReaders])] };
}

/** How data files name the table's columns. The property counts only where the protocol allows it. */
export function columnMapping({ protocol, metadata }: TableFeatures): "none" | "name" | "id" {
  const mode = metadata.configuration["delta.columnMapping.mode"]?.toLowerCase();
  return (mode === "name" || mode === "id") && readerFeatures(protocol).includes("columnMapping") ? mode : "none";
}

/** The name under which data files, statistics and partition values know a field. */
export function physicalName(snapshot: TableFeatures, field: StructField): string {
  if (columnMapping(snapshot) === "none") return field.name;
  return String(field.metadata["delta.columnMapping.physicalName"] ?? field.name);
}

function readerFeatures(protocol: Protocol): string[] {
  return protocol.minReaderVersion === 2 ? ["columnMapping"] : (protocol.readerFeatures ?? []);
}

function writerFeatures({ minWriterVersion, writerFeatures = [] }: Protocol): string[] {
  return minWriterVersion >= 7 ? writerFeatures : LEGACY_WRITER.slice(0, minWriterVersion + 1).flat();
}

function unknownWriterFeatures(protocol: Protocol): string[] {
  if (protocol.minWriterVersion > 7) return [`writer version ${protocol.minWriterVersion}`];
  return writerFeatures(protocol).filter((name) => !WRITABLE.includes(name) && !Object.hasOwn(IN_USE, name));
}

function hasKey(record: object, prefix: string): boolean {
  return Object.keys(record).some((key) => key.startsWith(prefix));
}

function hasFieldMetadata({ schema }: TableFeatures, prefix: string): boolean {
  return allFields(schema).some((field) => hasKey(field.metadata ?? {}, prefix));
}

function holdsVariant(type: DataType): boolean {
  if (typeof type === "string") return type === "variant";
  if (type.type === "array") return holdsVariant(type.elementType);
  if (type.type === "map") return holdsVariant(type.valueType);
  return type.fields.some((field) => holdsVariant(field.type));
}

function refuse(features: string[], verb: string, remedy: string): void {
  if (features.length === 0) return;
  const message = `cannot ${verb} this Delta table: it uses ${features.join(", ")}, which pg2delta does not support`;
  throw new Pg2DeltaError("UNSUPPORTED_FEATURE", message, { remedy });
}
