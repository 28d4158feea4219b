import { expect, test, vi } from "vitest";
import { commitPath } from "../../src/delta/log/files.js";
import { newDataFile, suitsVector } from "../../src/delta/log/paths.js";
import { relistedBy } from "../../src/delta/log/statistics-columns.js";
import { heal } from "../../src/delta/maintenance/heal.js";
import { propertiesDigest } from "../../src/tables/definition.js";
import { createPipeline } from "../support/pipeline.js";

vi.mock("../../src/delta/log/paths.js", { spy: true });
vi.mock("../../src/delta/log/statistics-columns.js", { spy: true });
vi.mock("../../src/delta/maintenance/heal.js", { spy: true });
vi.mock("../../src/tables/definition.js", { spy: true });

const LIST = "delta.dataSkippingStatsColumns";

/** Syncs as a release did that listed no columns, escaped accents in a column's name, and gave any file a vector. */
async function syncAsBefore(p) {
  vi.mocked(relistedBy).mockReturnValue(undefined);
  vi.mocked(suitsVector).mockReturnValue(true);
  vi.mocked(heal).mockImplementation(async (_, snapshot) => snapshot);
  vi.mocked(propertiesDigest).mockReturnValue("earlier");
  vi.mocked(newDataFile).mockImplementation((columns, values, name) => {
    const path = [
      ...columns.map((column) => `${encodeURIComponent(column)}=${encodeURIComponent(values[column])}`),
      name,
    ].join("/");
    return { path, logPath: path.replaceAll("%", "%25") };
  });
  await p.sync();
  await p.sql("delete from t where id = 3; delete from spaced where id = 2");
  await p.sync();
  vi.resetAllMocks();
}

test("an idle sync heals an earlier release's tables once, and leaves sound ones alone", async () => {
  const p = await createPipeline();
  const extra = Array.from({ length: 32 }, (_, n) => `c${n}`);
  await p.sql(`
    create table t (id int primary key, "região" text, x float8);
    insert into t values (1, 'sul', 'NaN'), (2, 'norte', 2), (3, 'norte', 3);
    create table spaced (id int primary key, place text);
    insert into spaced select g, 'a b' from generate_series(1, 9) as g;
    create table sound (id int primary key);
    create table wide (id int primary key, ${extra.map((name) => `${name} int`)});
    insert into sound values (1); insert into wide values (1)`);
  p.configure({
    t: { table: "t", partition_by: "região", deletion_vectors: true, change_feed: true },
    spaced: { table: "spaced", partition_by: "place", deletion_vectors: true },
    sound: { table: "sound" },
    wide: { table: "wide", keep: "history" },
  });
  await syncAsBefore(p);
  expect((await p.table("spaced")).files[0].deletionVector).toBeDefined();

  const idle = { strategy: "incremental", fetched: 0, inserted: 0, updated: 0, deleted: 0 };
  const healed = { t: { ...idle, version: 2 }, sound: { ...idle, version: 0 }, wide: { ...idle, version: 1 } };
  expect(await p.sync()).toMatchObject(healed);
  const { properties, files, storage } = await p.table("t");
  expect(properties[LIST]).toBe("id,_checksum,_ingested_at");
  expect(files.map(({ path }) => decodeURI(path).split("/")[0]).sort()).toEqual(["região=norte", "região=sul"]);
  expect(String(await storage.read(commitPath(2)))).not.toContain('"dataChange":true');
  expect((await p.table("wide")).properties[LIST]).toBe(`id,${extra.slice(0, 31)},_valid_from,_valid_to`);
  await p.expectEqual("t");
  const vectors = async () => (await p.table("spaced")).files.filter((add) => add.deletionVector);
  expect(await vectors()).toEqual([]);
  await p.step("spaced", "delete from spaced where id = 5");
  expect(await vectors()).toEqual([]);

  vi.mocked(heal).mockClear();
  expect(await p.sync()).toMatchObject(healed);
  expect(await p.step("t", "update t set x = 5 where id = 2")).toMatchObject({ strategy: "incremental", updated: 1 });
  expect(heal).not.toHaveBeenCalled();
});
