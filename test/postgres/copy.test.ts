import fc from "fast-check";
import { expect, onTestFinished, test } from "vitest";
import { rowsOf } from "../../src/columnar/batch.js";
import { textAt } from "../../src/columnar/values.js";
import { Connection } from "../../src/postgres/connection.js";
import { decodeBatches } from "../../src/postgres/copy/batches.js";
import { arrayLiteral } from "../../src/postgres/sql.js";
import { mapTypes } from "../../src/postgres/types.js";
import { createDatabase } from "../support/fixtures.js";

const signed = (bits) => fc.bigInt(-(2n ** BigInt(bits - 1)), 2n ** BigInt(bits - 1) - 1n).map(String);
const float = (value) => (Object.is(value, -0) ? "-0" : String(value));
const instant = fc.date({
  min: new Date("0001-01-01Z"),
  max: new Date("9999-12-31T23:59:59.999Z"),
  noInvalidDate: true,
});
const timestamp = fc
  .tuple(instant, fc.nat(999))
  .map(([date, micros]) => date.toISOString().replace("Z", `${String(micros).padStart(3, "0")}Z`));
/** Runs of zeros matter, since Postgres leaves them out of its digits. */
const digits = (most) =>
  fc.string({ unit: fc.constantFrom(..."0000123456789"), minLength: 1, maxLength: most, size: "max" });
const numeric = fc
  .integer({ min: 1, max: 38 })
  .chain((precision) => fc.tuple(fc.constant(precision), fc.nat(precision)))
  .map(([precision, scale]) => [
    `numeric(${precision}, ${scale})`,
    fc.tuple(fc.constantFrom("", "-"), digits(precision)).map(([sign, units]) => `${sign}${units}e-${scale}`),
  ]);
const plain = fc.constantFrom(
  ["bool", fc.boolean().map(String)],
  ["int2", signed(16)],
  ["int4", signed(32)],
  ["int8", signed(64)],
  ["float4", fc.float().map(float)],
  ["float8", fc.double().map(float)],
  ["text", fc.string({ unit: "binary" }).map((text) => text.replaceAll("\0", ""))],
  ["bytea", fc.uint8Array().map((bytes) => `\\x${Buffer.from(bytes).toString("hex")}`)],
  ["date", instant.map((date) => date.toISOString().slice(0, 10))],
  ["timestamp", timestamp],
  ["timestamptz", timestamp],
);
const quoted = (text) => (text === null ? "NULL" : `"${text.replace(/["\\]/g, "\\$&")}"`);
const column = fc.tuple(fc.oneof(plain, numeric), fc.boolean()).chain(([[type, scalar], isArray]) => {
  const value = isArray ? fc.array(fc.option(scalar)).map((items) => `{${items.map(quoted)}}`) : scalar;
  return fc.tuple(
    fc.constant(isArray ? `${type}[]` : type),
    fc.array(fc.option(value), { maxLength: 30, size: "max" }),
  );
});

async function open() {
  const connection = await Connection.open((await createDatabase()).url);
  onTestFinished(() => connection.close());
  const copy = (select) => connection.copyOut(`copy (${select}) to stdout (format binary)`);
  return { connection, copy };
}

test("each decoded value reads back in Postgres as the one that it sent", async () => {
  const { connection, copy } = await open();
  const property = fc.asyncProperty(column, async ([type, values]) => {
    const select = (texts, cast = "") => `select v::${type}${cast} as v from unnest(${arrayLiteral(texts)}) as v`;
    const { fields } = await connection.describe(select([]));
    const [mapping] = await mapTypes(connection, fields, { timestampNtz: false });
    const stream = copy(select(values));
    const decoded = [];
    for await (const batch of decodeBatches(stream, [{ name: "v", type: mapping.type }])) {
      for (let row = 0; row < rowsOf(batch); row++) decoded.push(textAt(mapping.type, batch[0], row));
    }
    expect(await connection.query(select(decoded, "::text"))).toEqual(await connection.query(select(values, "::text")));
  });
  await fc.assert(property, { numRuns: 300, seed: 1 });
});

test("a misfit is named by its own row, in any block, and leaves the other values of its column right", async () => {
  const { copy } = await open();
  const select = `select g, case when g % 7000 = 0 then 'infinity' when g % 3 > 0 then date '2000-01-01' + g end, g::text
    from generate_series(1, 30000) as g`;
  const fields = ["integer", "date", "string"].map((kind) => ({ name: kind, type: { kind } }));
  const [misfits, rows] = [[], []];
  const onMisfit = (column, misfit, place) => misfits.push(`${column} ${misfit} ${place()}`);
  for await (const batch of decodeBatches(copy(select), fields, { onMisfit }))
    for (let row = 0; row < rowsOf(batch); row++) rows.push(fields.map(({ type }, at) => textAt(type, batch[at], row)));

  const day = (g) => new Date(Date.UTC(2000, 0, 1 + g)).toISOString().slice(0, 10);
  const expected = (g) => [`${g}`, g % 7000 === 0 ? "9999-12-31" : g % 3 > 0 ? day(g) : null, `${g}`];
  expect(rows).toEqual(Array.from({ length: 30_000 }, (_, row) => expected(row + 1)));
  expect(misfits).toEqual([7000, 14_000, 21_000, 28_000].map((row) => `date infinite row ${row}`));
});
