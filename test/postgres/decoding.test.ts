import fc from "fast-check";
import { expect, onTestFinished, test } from "vitest";
import { findRelation } from "../../src/postgres/catalog/relations.js";
import { Connection } from "../../src/postgres/connection.js";
import { peek } from "../../src/postgres/decoding/peek.js";
import { testDecoding } from "../../src/postgres/decoding/test-decoding.js";
import { findInexactText } from "../../src/postgres/encoding.js";
import { MvccSnapshot, takeSnapshot } from "../../src/postgres/snapshot.js";
import { identifier } from "../../src/postgres/sql.js";
import { createDatabase } from "../support/fixtures.js";

/** The plugin's own punctuation and words. */
const PIECES = [
  ..."'\"\\\n :.,[]aBé😀\ufeff",
  ...["''", "]:", ": ", "null", "B'", " new-tuple:", " old-key:", "[text]:", "(no-tuple-data)", "table ", "COMMIT"],
  ...["unchanged-toast-datum", ": TRUNCATE: (no-flags)", ": DELETE:"],
];
const text = (limits) => fc.array(fc.constantFrom(...PIECES), limits).map((pieces) => pieces.join(""));
const name = text({ minLength: 1, maxLength: 2 });
const value = fc.option(text({ maxLength: 6 }), { freq: 4 });
const row = fc.tuple(value, value, value);

test("whatever the names and values, the tokeniser gives back what Postgres was given", async () => {
  const db = await createDatabase();
  const connection = await Connection.open(db.url);
  onTestFinished(() => connection.close());
  await db.sql("select pg_create_logical_replication_slot($1, 'test_decoding')", [db.name]);

  const names = fc.uniqueArray(name, { minLength: 6, maxLength: 6 });
  const property = fc.asyncProperty(names, row, row, fc.subarray([0, 1, 2]), async (all, before, after, wanted) => {
    const [table, other, type, a, b, c] = all.map(identifier);
    await db.sql(`
      drop schema public cascade; create schema public; create domain ${type} as text;
      create table ${table} (bits varbit default '10', ${a} text, list ${type}[] default '{x}', ${b} ${type}, ${c} varchar);
      alter table ${table} replica identity full; create table ${other} (v text)`);
    await db.sql("select pg_replication_slot_advance($1, pg_current_wal_lsn())", [db.name]);
    await db.sql(`insert into ${table} (${a}, ${b}, ${c}) values ($1, $2, $3)`, before);
    await db.sql(`insert into ${other} values ($1)`, [before[0]]);
    await db.sql(`update ${table} set (${a}, ${b}, ${c}) = ($1, $2, $3)`, after);
    await db.sql(`delete from ${table}; truncate ${other}; truncate ${other}, ${table}`);

    const [relation] = await findRelation(connection, table);
    const decoder = testDecoding([{ relation, columns: wanted.map((at) => all[3 + at]) }], "UTF8");
    const { snapshot, position } = await takeSnapshot(connection);
    const events = [];
    await peek(
      connection,
      { slot: db.name, decoder, snapshot, from: 0n, upTo: position },
      {
        row: (_, operation, tuples) => events.push([operation, ...tuples]),
        unknown: (_, cause) => events.push([cause]),
        commit() {},
      },
    );
    const [old, now] = [before, after].map((values) => wanted.map((at) => values[at]));
    expect(events).toEqual([["insert", old], ["update", old, now], ["delete", now], ["truncate"]]);
  });
  await fc.assert(property, { numRuns: 60, seed: 1 });
});

test("changes that open alike are told apart by table, kind and old key", async () => {
  const db = await createDatabase();
  const connection = await Connection.open(db.url);
  onTestFinished(() => connection.close());
  await db.sql("create table t (id text primary key, v text); create table tt (like t including all)");
  await db.sql("select pg_create_logical_replication_slot($1, 'test_decoding')", [db.name]);
  const keys = fc.sample(fc.uniqueArray(text({ maxLength: 3 }), { minLength: 12, maxLength: 12 }), { seed: 1 })[0];
  const expected = [];
  for (const [n, key] of keys.entries()) {
    const table = n % 3 ? "t" : "tt";
    await db.sql(`insert into ${table} values ($1)`, [key]);
    await db.sql(`update ${table} set v = 'x'`);
    await db.sql(`update ${table} set id = id || '+'`);
    await db.sql(`delete from ${table}`);
    const moved = `${key}+`;
    const changes = [
      ["insert", key],
      ["update", key, key],
      ["update", key, moved],
      ["delete", moved],
    ];
    expected.push(...changes.map((change) => [table, ...change]));
  }

  const subscriptions = [];
  for (const table of ["t", "tt"])
    subscriptions.push({ relation: (await findRelation(connection, table))[0], columns: ["id"] });
  const decoder = testDecoding(subscriptions, "UTF8");
  const { snapshot, position } = await takeSnapshot(connection);
  const events = [];
  const row = ({ relation }, operation, tuples) => events.push([relation.name, operation, ...tuples.flat()]);
  const sink = { row, unknown: expect.unreachable, commit() {} };
  await peek(connection, { slot: db.name, decoder, snapshot, from: 0n, upTo: position }, sink);
  expect(events).toEqual(expected);
});

const highByte = fc.integer({ min: 0xa1, max: 0xfe });
const asciiByte = fc.integer({ min: 0x20, max: 0x7e });
const eucCode = fc.tuple(highByte, highByte);
/** Rows of the code table that repeat characters of other rows. */
const repeatedRow = fc.tuple(fc.constantFrom(0xa1, 0xa2, 0xad), highByte);

test.each([
  ["SQL_ASCII", fc.oneof(fc.tuple(highByte), fc.constant([0xc3, 0xa9]), fc.constant([0xef, 0xbf, 0xbd]))],
  ["LATIN1", fc.tuple(highByte)],
  ["WIN1251", fc.tuple(highByte)],
  [
    "EUC_JP",
    fc.oneof(
      eucCode,
      repeatedRow,
      eucCode.map((code) => [0x8f, ...code]),
    ),
  ],
  ["EUC_JIS_2004", fc.oneof(eucCode, fc.constant([0xa9, 0xdc, 0xab, 0xdc]))],
  ["EUC_KR", eucCode],
  [
    "EUC_TW",
    fc.oneof(
      eucCode,
      eucCode.map((code) => [0x8e, 0xa1, ...code]),
      eucCode.map((code) => [0x8e, 0xa2, ...code]),
    ),
  ],
])("in %s, a decoded key finds its row again, or is known not to", async (encoding, character) => {
  const db = await createDatabase({ options: `encoding '${encoding}' template template0` });
  const connection = await Connection.open(db.url);
  onTestFinished(() => connection.close());
  await db.sql("create table t (n int, id text)");
  await db.sql("select pg_create_logical_replication_slot($1, 'test_decoding')", [db.name]);
  const key = fc.array(fc.oneof(character, fc.tuple(asciiByte)), { minLength: 1, maxLength: 2 });
  for (const [n, codes] of fc.sample(key, { numRuns: 150, seed: 1 }).entries()) {
    // A code with no character in Unicode makes the peek fail, which reconciles.
    const convertible = encoding === "SQL_ASCII" ? "" : `where convert($2, '${encoding}', 'UTF8') <> ''`;
    await db
      .sql(`insert into t select $1::int, convert_from($2, '${encoding}') ${convertible}`, [
        n,
        Buffer.from(codes.flat()),
      ])
      .catch((error) => expect(error.code).toMatch(/^22/));
  }

  const [relation] = await findRelation(connection, "t");
  const decoder = testDecoding([{ relation, columns: ["n", "id"] }], encoding);
  const { snapshot, position } = await takeSnapshot(connection);
  const rows = [];
  const sink = { row: (_, __, [tuple]) => rows.push(tuple), unknown: expect.unreachable, commit() {} };
  await peek(connection, { slot: db.name, decoder, snapshot, from: 0n, upTo: position }, sink);
  let exact = 0;
  for (const [n, id] of rows) {
    if ((await findInexactText(connection, [[id]])) !== undefined) continue;
    expect(await connection.query("select from t where n = $1 and id = $2", [n, id]), id).toHaveLength(1);
    exact++;
  }
  expect(exact).toBeGreaterThan(40);
});

test("a snapshot compares 32-bit ids across an epoch's end", () => {
  const at = (offset) => 3 * 2 ** 32 + offset;
  const snapshot = new MvccSnapshot(`${at(-5)}:${at(10)}:${at(-5)},${at(4)}`);
  const seen = [-6, -5, 3, 4, 9, 10, 11].filter((offset) => snapshot.sees(offset >>> 0));
  expect(seen).toEqual([-6, 3, 9]);
  expect(snapshot.endedBy(snapshot)).toEqual([]);
  expect(snapshot.endedBy(new MvccSnapshot(`${at(-5)}:${at(13)}:${at(-5)},${at(10)}`))).toEqual([4, 12]);
});
