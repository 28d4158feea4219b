import { expect, test } from "vitest";
import { changesAt } from "../support/change-feed.js";
import { loadedTable } from "../support/pipeline.js";

async function changesOf(p, statement) {
  await p.sql(statement);
  const { version } = (await p.sync()).t;
  return changesAt((await p.table("t")).storage, version);
}

test("a change of columns writes change data, with the old rows in the new columns", async () => {
  const p = await loadedTable({ change_feed: true });
  await p.step("t", "delete from t where id > 1; alter table t add n int");
  const lines = async (statement) =>
    (await changesOf(p, statement))
      .map(({ _change_type, _checksum, _ingested_at, ...row }) =>
        [_change_type, ...Object.values(row)].map(String).join(" "),
      )
      .sort();
  expect(await lines("alter table t drop n; update t set v = 'b'")).toEqual(["delete 1 a", "insert 1 b"]);
  const retyped = await lines("alter table t alter id type text, alter v type int using 7");
  expect(retyped).toEqual(["delete 1 null", "insert 1 7"]);
  p.mirror("t", { change_feed: true, partition_by: "v" });
  expect(await lines("update t set v = 8")).toEqual(["delete 1 7", "insert 1 8"]);
});

test.each([
  ["deleted", ["update_postimage 1 b", "update_postimage 2 b closed", "update_preimage 1 a", "update_preimage 2 b"]],
  [
    "history",
    [
      "insert 1 b",
      "update_postimage 1 a closed",
      "update_postimage 2 b closed",
      "update_preimage 1 a",
      "update_preimage 2 b",
    ],
  ],
])("under keep: %s, closing a row is an update", async (keep, expected) => {
  const p = await loadedTable({ change_feed: true, keep });
  const changes = await changesOf(p, "update t set v = 'b' where id = 1; delete from t where id = 2");
  const line = (row) => `${row._change_type} ${row.id} ${row.v}${row._valid_to || row._deleted_at ? " closed" : ""}`;
  expect(changes.map(line).sort()).toEqual(expected);
});
