// What a release stored must open in every later one. A fixture is written once, with WRITE_FIXTURE=1, and never again.
import { createHash } from "node:crypto";
import { cpSync, existsSync, readFileSync } from "node:fs";
import { expect, test } from "vitest";
import { readState } from "../src/state/files.js";
import { LocalStorage } from "../src/storage/local.js";
import { createPipeline } from "./support/pipeline.js";

const FIXTURE = "test/fixtures/lake-format-1";
const SLOT = "format_1";

const SCHEMA = `
  create table kinds (id int primary key, year int, flag bool, small int2, big int8, real float4, double float8, d9 numeric(9, 2),
                      d18 numeric(18, 3), d38 numeric(38, 6), exact numeric, text text, bytes bytea, day date, at timestamptz, list text[]);
  insert into kinds values (1, 2020, true, -1, 9223372036854775807, 0.5, 'NaN', -1.25, 1e14, 1e31, 1e-40, 'ação', '\\x00ff',
                            '0001-01-01', '2020-02-29 01:02:03.000004Z', '{a,null}');
  insert into kinds (id) values (2);
  create table marked (id int primary key, at date);
  insert into marked select g, date '2020-01-01' + g from generate_series(1, 9) as g`;
const CHANGES = Array.from(
  { length: 11 },
  (_, n) => `update kinds set small = ${n} where id = 2; delete from marked where id = ${n + 8}`,
);
const TABLES = {
  kinds: { table: "kinds", partition_by: "year", retain: "forever" },
  marked: {
    table: "marked",
    deletion_vectors: true,
    change_feed: true,
    mode: "window",
    watermark: "at",
    lookback: "2 days",
    retain: "forever",
  },
};

async function pipeline() {
  const p = await createPipeline();
  await p.sql(SCHEMA);
  p.configure(TABLES, { source: { slot: SLOT } });
  return p;
}

test.runIf(process.env.WRITE_FIXTURE && !existsSync(FIXTURE))("write the fixture", async () => {
  const p = await pipeline();
  for (const statement of ["select", ...CHANGES]) await p.step("marked", statement);
  cpSync(p.lake, FIXTURE, { recursive: true });
});

test("a lake and state of format 1 open whole, and their checksums still hold", async () => {
  const p = await pipeline();
  cpSync(FIXTURE, p.lake, { recursive: true });
  const state = await readState(new LocalStorage(p.lake), SLOT);
  expect(state.tables.kinds).toMatchObject({ delta: { version: 11 }, rows: 2, strategy: "incremental" });
  for (let version = 0; version <= 11; version++) {
    const small = Object.fromEntries((await p.rows("kinds", version)).map((row) => [row[0], row[3]]));
    expect(small).toEqual({ 1: -1, 2: version === 0 ? null : version - 1 });
  }

  // The fixture's database is gone, so this one adopts it.
  await p.sql(CHANGES.join(";"));
  expect(await p.sync({ adopt: true })).toMatchObject({
    kinds: { unchanged: 2, inserted: 0, updated: 0, deleted: 0 },
    marked: { unchanged: 7, inserted: 0, updated: 0, deleted: 0 },
  });
  expect((await p.step("marked", "delete from marked where id = 7")).deleted).toBe(1);
});

test.each(
  Object.entries({
    "001_curadoria.sql": "99b7137045d4475d",
    "002_conselhos_nacionais.sql": "c6db2a4864d501c5",
    "003_revisao.sql": "de554092fb888963",
  }),
)("the released migration %s is as it was; a change needs a new file", (name, digest) => {
  expect(
    createHash("sha256")
      .update(readFileSync(`sql/${name}`, "utf8").replaceAll("\r\n", "\n"))
      .digest("hex")
      .slice(0, 16),
  ).toBe(digest);
});
