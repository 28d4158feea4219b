/** An update decodes only the columns that earlier row groups showed to change, unless checksums say that it must. */
import fc from "fast-check";
import { expect, onTestFinished, test, vi } from "vitest";
import { ParquetReader } from "../../src/parquet/native/reader.js";
import { createPipeline } from "../support/pipeline.js";

/** In three row groups of one file. */
async function loaded(settings = {}) {
  const p = await createPipeline();
  await p.sql(`create table t (id int primary key, a int, b text, pad text, part int);
    insert into t select g, 0, 'b', repeat(md5(g::text), 250), 1 from generate_series(1, 330) as g`);
  p.mirror("t", settings);
  await p.sync();
  return p;
}

test("the columns that do not change are decoded in the first row group alone", async () => {
  const p = await loaded();
  const decode = vi.spyOn(ParquetReader.prototype, "decode");
  onTestFinished(() => decode.mockRestore());
  await p.sql("update t set a = 1 where id % 50 = 0");
  await p.sync();
  const groupsOf = (column) => decode.mock.calls.filter(([, index]) => index === column).length;
  expect([groupsOf(1), groupsOf(3)]).toEqual([3, 1]);
  await p.expectEqual("t");
});

test.each([{}, { iceberg: true, partition_by: "part" }])("no change of any column is lost (%o)", async (settings) => {
  const p = await loaded(settings);
  await p.step("t", "alter table t add c int; update t set c = 1 where id = 1");
  await p.run("optimize");
  const set = fc.constantFrom("a = a + 1", "a = a + 1", "b = nullif('b', b)", "c = nullif(1, c)", "pad = pad || '!'");
  const update = fc
    .tuple(set, fc.integer({ min: 1, max: 330 }))
    .map(([it, id]) => `update t set ${it} where id = ${id}`);
  for (const updates of fc.sample(fc.array(update, { minLength: 3, maxLength: 6 }), { seed: 1, numRuns: 10 }))
    expect(await p.step("t", updates.join(";"))).toMatchObject({ strategy: "incremental" });
});
