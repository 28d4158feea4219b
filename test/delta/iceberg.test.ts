import { readdirSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import fc from "fast-check";
import { expect, test } from "vitest";
import { metadataLocation } from "../../src/delta/iceberg/metadata.js";
import { labelOf, MOST_ENTRIES, planTiers } from "../../src/delta/iceberg/tiers.js";
import { avroValue, boundBytes } from "../../src/delta/iceberg/values.js";
import { removeAction } from "../../src/delta/log/paths.js";
import { publish } from "../../src/delta/maintenance/publish.js";
import { vacuum } from "../../src/delta/maintenance/vacuum.js";
import { nextFieldIds } from "../../src/delta/schema/field-ids.js";
import { DeltaTable } from "../../src/delta/table.js";
import { DAY } from "../../src/units.js";
import { age, createTable, field, intercepted, writeDeletionVector } from "../support/delta.js";
import { expectPublished, hintedMetadata, liveEntries } from "../support/iceberg.js";
import { metered } from "../support/meter.js";

/** Of (id, v), with a log that the test writes, as another engine might. */
async function icebergTable(options = {}) {
  const ids = nextFieldIds(undefined, { type: "struct", fields: [field("id", "long"), field("v", "string")] });
  const configuration = { "pg2delta.iceberg": "true", "pg2delta.fieldIds": JSON.stringify(ids) };
  const table = await createTable({ configuration, ...options });
  return Object.assign(table, {
    folder: join(table.storage.location, "_iceberg"),
    publish: (more = {}, storage = table.storage) => publish(storage, table.snapshot, more),
  });
}

const row = (id) => [{ id, v: "v" }];

/** Plans one snapshot, and returns its manifests and how many entries it writes. */
function planned(members, manifests) {
  const tiers = planTiers(members, manifests).filter((tier) => tier.members.length > 0);
  return {
    manifests: tiers.map((tier) => ({ label: labelOf(tier), keys: tier.members.map(({ key }) => key) })),
    written: tiers.reduce((sum, tier) => sum + (tier.kept ? 0 : tier.members.length), 0),
    stale: tiers.filter(
      (tier) => tier.kept && String(tier.sources[0].keys) !== String(tier.members.map(({ key }) => key)),
    ),
  };
}

test("whatever comes and goes, and whenever it was written, each file is in one manifest", () => {
  const change = fc.record({ times: fc.array(fc.nat(40), { maxLength: 300, size: "max" }), gone: fc.nat(4) });
  fc.assert(
    fc.property(fc.array(change, { maxLength: 6 }), (changes) => {
      let [members, manifests, count] = [[], [], 0];
      for (const { times, gone } of changes) {
        const stay = members.filter((_, place) => place % 4 >= gone);
        members = [...stay, ...times.map((time) => ({ time, key: `f${count++}` }))];
        const plan = planned(members, manifests);
        manifests = plan.manifests;
        expect(plan.stale).toEqual([]);
        expect(manifests.flatMap(({ keys }) => keys).sort()).toEqual(members.map(({ key }) => key).sort());
      }
    }),
    { seed: 14, numRuns: 40 },
  );
});

test("a thousand commits that each add a file leave few manifests, and write each entry a few times", () => {
  const members = [];
  let [manifests, written] = [[], 0];
  for (let time = 0; time < 1000; time++) {
    members.push({ time, key: `f${time}` });
    const plan = planned(members, manifests);
    manifests = plan.manifests;
    written += plan.written;
    expect(plan.written).toBeLessThanOrEqual(MOST_ENTRIES);
  }
  expect(manifests.length).toBeLessThan(12);
  expect(written).toBeLessThan(10 * members.length);
});

test("a commit to a table of many files and many commits reads and writes a few small files", async () => {
  const table = await icebergTable();
  const model = await table.file(row(1));
  const file = (n) => ({ ...model, path: `${n}.parquet`, modificationTime: n });
  await table.commit(...Array.from({ length: 2000 }, (_, n) => ({ add: file(n) })));
  await table.publish();
  const replace = (n) => table.commit({ remove: removeAction(file(61 * n), true) }, { add: file(2000 + n) });
  for (let n = 0; n < 24; n++) await replace(n).then(() => table.publish());
  await replace(24);
  const before = new Set(readdirSync(join(table.folder, "metadata")));
  const { storage, cost } = metered(table.storage);
  await table.publish({}, storage);

  const added = readdirSync(join(table.folder, "metadata")).filter((name) => !before.has(name));
  expect(added).toHaveLength(4);
  for (const name of added) expect((await table.storage.stat(`_iceberg/metadata/${name}`)).size).toBeLessThan(25_000);
  expect(cost.requests.filter((request) => request.startsWith("list"))).toEqual([]);
  expect(cost.requests.length).toBeLessThan(16);
  const metadata = await hintedMetadata(table.storage);
  expect([metadata.snapshots.length, metadata["metadata-log"].length]).toEqual([20, 10]);
  const entries = await liveEntries(table.storage, metadata.snapshots.at(-1));
  expect(entries.map(({ data_file }) => data_file.file_path.split("/").at(-1)).sort()).toEqual(
    table.snapshot.files.map(({ path }) => path).sort(),
  );
  expect(entries.filter(({ sequence_number }) => sequence_number === 1)).toHaveLength(2000 - 25);
});

test("one call makes up for many commits, a lost race, a stale hint and damaged files", async () => {
  const table = await icebergTable();
  const { stats, ...bare } = await table.file(row(1));
  await table.commit({ add: bare });
  await table.publish();
  const [entry] = await liveEntries(table.storage, (await expectPublished(table.storage)).snapshots[0]);
  expect(entry.data_file).toMatchObject({ record_count: 1, lower_bounds: [] });

  await table.append(row(2));
  const earlier = table.snapshot;
  let hasRaced = false;
  const racing = (storage) =>
    intercepted(storage, (method, _, proceed) => {
      if (method === "at") return racing(proceed());
      if (method !== "putIfAbsent" || hasRaced) return proceed();
      hasRaced = true;
      return table
        .append(row(3))
        .then(() => table.publish())
        .then(proceed);
    });
  await publish(racing(table.storage), earlier, {});
  expect((await expectPublished(table.storage)).snapshots).toHaveLength(2);
  const names = readdirSync(join(table.folder, "metadata"));
  expect(names.filter((name) => name.startsWith("2-list"))).toHaveLength(1);

  writeFileSync(join(table.folder, "metadata/version-hint.text"), "1");
  expect(await metadataLocation(table.storage)).toBe(`file://${table.folder}/metadata/v2.metadata.json`);
  await table.publish();
  await expectPublished(table.storage);

  for (const name of names.filter((it) => it.endsWith(".avro"))) rmSync(join(table.folder, "metadata", name));
  await table.append(row(4));
  await table.publish();
  writeFileSync(join(table.folder, "metadata/v3.metadata.json"), "{");
  await table.publish();
  expect(await expectPublished(table.storage)).toMatchObject({ "last-sequence-number": 4 });
});

test("a vacuum unlists a snapshot before its files go, and keeps what a reader within the retention needs", async () => {
  const table = await icebergTable();
  const [first, second] = [await table.append([...row(1), ...row(2), ...row(3)]), await table.append(row(4))];
  let marked = first;
  for (const positions of [[0], [0, 2]]) {
    const deletionVector = await writeDeletionVector(table.storage, Uint32Array.from(positions));
    await table.commit({ remove: removeAction(marked, true) }, { add: { ...first, deletionVector } });
    marked = { ...first, deletionVector };
    await table.publish();
  }
  age(table.folder, 9);
  await table.append(row(5));
  await table.publish();
  await table.append(row(6));
  await table.publish();
  const sequences = async () => (await expectPublished(table.storage)).snapshots.map((it) => it["sequence-number"]);
  const week = { retainMs: 7 * DAY };

  const wouldGo = await vacuum(table.storage, table.snapshot, { ...week, dryRun: true });
  expect(await sequences()).toEqual([1, 2, 3, 4]);
  expect(await vacuum(table.storage, table.snapshot, week)).toEqual(wouldGo);
  expect(await sequences()).toEqual([2, 3, 4]);
  expect(readdirSync(join(table.folder, "data"))).toHaveLength(1);

  // Publishing has been failing since a file was removed, and the catalog fails once more.
  await table.commit({ remove: { ...removeAction(second, true), deletionTimestamp: Date.now() - 8 * DAY } });
  const onPublished = () => Promise.reject(new Error("no catalog"));
  await expect(vacuum(table.storage, table.snapshot, week, { onPublished })).rejects.toThrow("no catalog");
  expect(await sequences()).toEqual([2, 3, 4, 6]);
  expect((await vacuum(table.storage, table.snapshot, week)).files).toEqual([second.path]);
  expect(await sequences()).toEqual([6]);

  await (await DeltaTable.open(table.storage)).append(row(7));
  expect((await expectPublished(table.storage)).snapshots.at(-1).summary).toMatchObject({ operation: "append" });
});

test.each([
  [{ kind: "long" }, "-9223372036854775807", "0100000000000080"],
  [{ kind: "short" }, "-2", "feffffff"],
  [{ kind: "decimal", precision: 38, scale: 2 }, "-1.28", "80"],
  [{ kind: "decimal", precision: 38, scale: 2 }, "1.28", "0080"],
  [{ kind: "decimal", precision: 2, scale: 0 }, "0", "00"],
  [{ kind: "date" }, "1969-12-31", "ffffffff"],
  [{ kind: "timestamp_ntz" }, "1969-12-31 23:59:59.999999", "ffffffffffffffff"],
  [{ kind: "float" }, "0.0", "00000080"],
  [{ kind: "boolean" }, "true", "01"],
  [{ kind: "string" }, "é", "c3a9"],
])("the lower bound of %o at %s", (type, text, hex) => {
  expect(boundBytes(type, avroValue(type, text), "lower").toString("hex")).toBe(hex);
});

test("a publisher that still holds the folder's earlier table leaves the new one's metadata", async () => {
  const [earlier, table] = [await icebergTable(), await icebergTable()];
  await earlier.append(row(1));
  await earlier.append(row(2));
  await table.append(row(3));
  await table.publish();
  await publish(table.storage, earlier.snapshot, {});
  expect((await hintedMetadata(table.storage))["table-uuid"]).toBe(table.snapshot.metadata.id);
  await expectPublished(table.storage);
});
