import { expect, test } from "vitest";
import { fileRetention, logRetention, retentionProperties } from "../../src/delta/log/properties.js";
import { assertReadable, assertWritable, protocolFor } from "../../src/delta/log/protocol.js";
import { Snapshot } from "../../src/delta/log/snapshot.js";
import { DAY, HOUR } from "../../src/units.js";
import { creation, field } from "../support/delta.js";

const snapshotOf = (definition) => new Snapshot(0, [creation(definition)]);
const legacy = (minReaderVersion, minWriterVersion) => ({ minReaderVersion, minWriterVersion });
const forAll = (...features) => ({ ...legacy(3, 7), readerFeatures: features, writerFeatures: features });
const forWriters = (...writerFeatures) => ({ ...legacy(1, 7), writerFeatures });
const nested = (metadata) => [field("s", { type: "struct", fields: [field("a", "long", metadata)] })];

test.each([
  ["typeWidening", { protocol: forAll("typeWidening") }],
  ["catalogManaged", { protocol: forAll("deletionVectors", "catalogManaged") }],
  ["variantType", { protocol: forAll("variantType"), fields: [field("v", "variant")] }],
  ["reader version 4", { protocol: legacy(4, 7) }],
])("reading refuses %s by name", (name, definition) => {
  expect(() => assertReadable(snapshotOf(definition))).toThrow(`it uses ${name},`);
});

test.each([
  ["appendOnly", { configuration: { "delta.appendOnly": "TRUE" } }],
  ["invariants", { fields: nested({ "delta.invariants": "{}" }) }],
  ["checkConstraints", { protocol: legacy(1, 3), configuration: { "delta.constraints.c": "id > 0" } }],
  ["generatedColumns", { protocol: legacy(1, 4), fields: nested({ "delta.generationExpression": "1" }) }],
  ["columnMapping", { protocol: legacy(2, 5), configuration: { "delta.columnMapping.mode": "name" } }],
  ["identityColumns", { protocol: legacy(1, 6), fields: nested({ "delta.identity.start": 1 }) }],
  ["rowTracking", { protocol: forWriters("rowTracking", "domainMetadata") }],
  ["v2Checkpoint", { protocol: forAll("v2Checkpoint") }],
  ["inCommitTimestamp", { configuration: { "delta.enableInCommitTimestamps": "true" } }],
  [
    "delta.checkpoint.writeStatsAsJson=false",
    { protocol: legacy(1, 4), configuration: { "delta.checkpoint.writeStatsAsJson": "false" } },
  ],
  ["writer version 8", { protocol: legacy(1, 8) }],
])("writing refuses %s by name", (name, definition) => {
  expect(() => assertWritable(snapshotOf(definition))).toThrow(`it uses ${name},`);
});

test("a feature that is listed but not in use stands in no one's way", () => {
  for (const protocol of [legacy(2, 6), forAll("variantType", "deletionVectors"), forWriters("appendOnly")]) {
    const snapshot = snapshotOf({ protocol });
    expect(() => [assertReadable(snapshot), assertWritable(snapshot)]).not.toThrow();
  }
});

test("the protocol rises only as far as needed, and keeps what it had", () => {
  expect(protocolFor(undefined, {})).toEqual(legacy(1, 2));
  expect(protocolFor(undefined, { changeFeed: true })).toEqual(legacy(1, 4));
  expect(protocolFor(forWriters("appendOnly"), { changeFeed: true })).toEqual(
    forWriters("appendOnly", "changeDataFeed"),
  );
  const upgraded = protocolFor(legacy(2, 5), { deletionVectors: true, changeFeed: true });
  expect(upgraded.readerFeatures).toEqual(["columnMapping", "deletionVectors"]);
  expect(upgraded.writerFeatures.join()).toBe(
    "appendOnly,invariants,checkConstraints,changeDataFeed,generatedColumns,columnMapping,deletionVectors",
  );
  expect(protocolFor(upgraded, {})).toBe(upgraded);
  expect(protocolFor(upgraded, { deletionVectors: true })).toBe(upgraded);
});

test.each([0, 1500, HOUR, 36 * HOUR, 365 * DAY, "forever"])("a retention of %s survives as properties", (retain) => {
  const configuration = retentionProperties(retain);
  expect(fileRetention({ configuration })).toBe(retain);
  expect(logRetention({ configuration })).toBe(retain === "forever" ? retain : Math.max(retain, DAY));
});

test("Spark's intervals of several units are read", () => {
  const configuration = { "delta.deletedFileRetentionDuration": "INTERVAL 1 WEEK 2 days" };
  expect(fileRetention({ configuration })).toBe(9 * DAY);
});
